# shellcheck shell=bash
# Vendor libraries as the tuner's candidates: fakes, and oneDNN on the CPU.
(install vendor) # off the PATH, where every other suite would find it
compile vendor_test conformance
