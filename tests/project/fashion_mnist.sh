# shellcheck shell=bash disable=SC2154,SC2034 # the script that sources this sets $root, and reads $data
# For tests that install an adapter as a user would: fetches Fashion-MNIST, and moves to an empty
# folder outside the checkout, with no search path set.
data=$("$root/examples/fashion_mnist/fetch-data" "$root/.deps/fashion-mnist")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
unset PYTHONPATH LD_LIBRARY_PATH ANYDNN_LIBRARY
export ANYDNN_DEVICE=cpu

# reaches ACCURACY COMMAND... passes if the command ends with at least that test accuracy.
reaches() {
  "${@:2}" | tee log
  awk -v least="$1" '{ last = $0; accuracy = $3 }
    END { exit !(last ~ /^test accuracy/ && accuracy >= least) }' log
}

# Calls `train EPOCHS`, which keeps a checkpoint, three times: for $1 epochs, for no more, and for $2.
train_save_and_resume() {
  reaches 0.5 train "$1"
  local saved
  saved=$(tail -n 1 log)
  reaches 0.5 train "$1"
  [ "$(tail -n 1 log)" = "$saved" ]
  reaches 0.85 train "$2"
  grep -q "^resumed after" log
}
