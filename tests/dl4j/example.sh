#!/usr/bin/env bash
# Builds the example outside the checkout, against the installed jar and with no library path. It
# trains on Fashion-MNIST for an epoch, and in a second process resumes for another.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
data=$("$root/examples/fashion_mnist/fetch-data" "$root/.deps/fashion-mnist")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root"/examples/dl4j/{pom.xml,src} "$scratch"
cd "$scratch"
unset LD_LIBRARY_PATH
export ANYDNN_DEVICE=cpu

train() {
  "$root/tests/dl4j/maven.sh" compile exec:java -Dexec.args="'$data' $1" | tee /dev/stderr
}

train 1 >first
train 2 >second
accuracy=$(sed -n 's/.*epoch 1: //p' first)
grep -F "resumed after epoch 1: ${accuracy:?}" second
awk '/^epoch 2:/ && $3 + 0 >= 85 { reached = 1 } END { exit !reached }' second
