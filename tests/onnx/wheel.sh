#!/usr/bin/env bash
# Builds the wheel, installs it with the newest ONNX Runtime outside the checkout, and runs the node
# tests on that.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

# With the tools and flags of ./dev's build, its compiler cache serves this one.
python=$root/.deps/torch/bin/python
PATH=$root/.deps/build/bin:$PATH CCACHE_BASEDIR=$root CCACHE_DIR=$root/.deps/ccache \
  CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_ARGS=-DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
  "$python" -m pip wheel --quiet --no-build-isolation --no-deps "$root" \
  -C cmake.define.ANYDNN_TORCH_DIR=none -C build-dir=build-onnx-wheel
"$python" -m venv --without-pip venv
"$python" -m pip --python venv install --quiet --no-compile "$(echo anydnn-*.whl)[ort]" pytest \
  "$(grep '^onnx==' "$root/deps/onnx-python.pip")"
venv/bin/python -c 'import onnxruntime; print("ONNX Runtime", onnxruntime.__version__)'
venv/bin/python -m pytest "$here/test_nodes.py" -k 'not coverage_page'
