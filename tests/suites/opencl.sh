# shellcheck shell=bash
# The conformance suite on OpenCL's software drivers.

# Rusticl looks for its files under /usr, so these two cannot live in .deps/.
system_packages=(mesa-opencl-icd oclgrind)
if ! dpkg --status "${system_packages[@]}" >/dev/null 2>&1; then
  [ "$EUID" = 0 ] || die "the opencl suite needs: sudo apt-get install ${system_packages[*]}"
  apt-get update >&2
  apt-get install --yes --no-install-recommends "${system_packages[@]}" >&2
fi
(install opencl && install intel-opencl) # their compilers stay off the PATH
use_test_drivers
compile conformance opencl_tests
