# shellcheck shell=bash disable=SC2154 # ./dev sets $root, $deps and $jobs
# The MXNet adapter, beside MXNet 1.9.1.
(install mxnet) # its older Python stays off the PATH
"$deps/mxnet/bin/python" -m pip install --quiet --root-user-action ignore --no-deps \
  --requirement "$root/deps/mxnet.pip" >&2
compile anydnn
use_test_drivers

# The package again, for that Python. The compiler cache serves the library's objects.
[ -f "$root/build-mxnet/build.ninja" ] || cmake -S "$root" -B "$root/build-mxnet" --preset default \
  -DPython_EXECUTABLE="$deps/mxnet/bin/python" >&2
cmake --build "$root/build-mxnet" --parallel "$jobs" --target anydnn_package >&2
