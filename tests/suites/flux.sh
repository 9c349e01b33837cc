# shellcheck shell=bash
# The Julia package. Its Flux tests run where Flux is installed, and are skipped elsewhere.
(install julia && install opencl) # their programs stay off the PATH
use_test_drivers
compile anydnn_cli flux_reference
