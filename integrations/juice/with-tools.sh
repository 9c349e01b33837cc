#!/usr/bin/env bash
# usage: with-tools.sh COMMAND...
# Runs a command such as `cargo test` in this folder, with the tools of deps/juice.txt and the
# library that ./dev has built. `./dev test juice` installs both.
set -euo pipefail
cd "$(dirname "$0")"
root=$(realpath ../..)
prefix=$root/.deps/juice
export PATH=$prefix/bin:$PATH LIBCLANG_PATH=$prefix/lib BLAS_LIB_DIR=$prefix/lib BLAS_STATIC=1
export CARGO_TARGET_DIR=$root/build/cargo ANYDNN_LIBRARY=$root/build/lib/libanydnn.so
export CARGO_BUILD_JOBS=${JOBS:-$(nproc)}
exec "$@"
