#!/usr/bin/env bash
# Installs a build, moves the installation, then builds and runs another project against it.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/first"
mv "$scratch/first" "$scratch/moved"
cmake -S "$(dirname "$0")/consumer" -B "$scratch/build" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/moved"
cmake --build "$scratch/build"
[ "$(ANYDNN_DEVICE=cpu "$scratch/build/consumer")" = 27 ]
"$scratch/moved/bin/anydnn" devices | grep '^cpu'
# With an empty cache, Vulkan needs the installed compiler, and a loader as the system's.
mkdir "$scratch/loader"
ln -s "$2" "$scratch/loader/libvulkan.so.1"
export LD_LIBRARY_PATH=$scratch/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
[ "$(ANYDNN_DEVICE=vulkan ANYDNN_CACHE_DIR="$scratch/cache" "$scratch/build/consumer")" = 27 ]
