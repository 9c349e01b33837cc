# shellcheck shell=bash
# Vendor libraries as the tuner's candidates: fakes, and oneDNN on the CPU.
install vendor
compile vendor_test conformance
