# shellcheck shell=bash disable=SC2154 # ./dev sets $root
# The Rust crates, under Juice 0.3.
(install juice) # its tools stay off the PATH
compile anydnn
use_test_drivers
"$root/integrations/juice/with-tools.sh" cargo test --quiet --locked --no-run
