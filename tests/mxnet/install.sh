#!/usr/bin/env bash
# shellcheck disable=SC2154 # fashion_mnist.sh sets $data
# Installs the package and MXNet into a new virtual environment outside the checkout. There it
# trains on Fashion-MNIST, saves, loads and resumes.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=/dev/null
source "$root/tests/project/fashion_mnist.sh"

# With the CMake, flags and $CXX of ./dev's build, its compiler cache serves this one.
export CCACHE_DIR=$root/.deps/ccache CCACHE_BASEDIR=$root
export CMAKE_CXX_COMPILER_LAUNCHER=$root/.deps/build/bin/ccache
export CMAKE_EXECUTABLE=$root/.deps/build/bin/cmake CMAKE_ARGS=-DCMAKE_COMPILE_WARNING_AS_ERROR=ON
"$root/.deps/mxnet/bin/python" -m venv venv
venv/bin/pip install --quiet "${root}[mxnet]"
cp "$root/examples/mxnet/train_gluon.py" .

train() { venv/bin/python train_gluon.py "$data" --epochs "$1" --checkpoint net; }
train_save_and_resume 1 2
