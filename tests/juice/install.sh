#!/usr/bin/env bash
# shellcheck disable=SC2154 # fashion_mnist.sh sets $data
# Adds the crate to a new Cargo project outside the checkout. There it trains Juice's three networks
# on Fashion-MNIST, and saves, loads and resumes the last.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=/dev/null
source "$root/tests/project/fashion_mnist.sh"
unset CARGO_TARGET_DIR

cargo init --quiet --vcs none --name train
cp "$root"/integrations/juice/examples/fashion_mnist/*.rs src
cargo add --quiet --path "$root/integrations/juice" anydnn-juice
cargo add --quiet --no-default-features juice@0.3 coaster@0.2
cargo build --quiet

reaches 0.80 target/debug/train "$data" linear 2
reaches 0.82 target/debug/train "$data" mlp 2
train() { target/debug/train "$data" conv "$1" checkpoint.safetensors; }
train_save_and_resume 1 3
