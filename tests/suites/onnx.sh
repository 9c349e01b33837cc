# shellcheck shell=bash disable=SC2154
# The provider for ONNX Runtime, and its examples.
use_python
(install onnxruntime)
# conda-forge has only older releases of these. They lie apart, on top of the Python environment.
packages=$deps/onnx-python
if ! cmp --silent "$root/deps/onnx-python.pip" "$packages/pins"; then
  rm -rf "$packages"
  python -m pip install --quiet --root-user-action ignore --no-compile --no-deps \
    --target "$packages" --requirement "$root/deps/onnx-python.pip" >&2
  cp "$root/deps/onnx-python.pip" "$packages/pins"
fi
compile anydnn_package anydnn_onnxruntime onnxruntime_example
use_test_drivers
