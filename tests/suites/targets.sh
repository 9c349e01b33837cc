# shellcheck shell=bash
# Kernels, through the compilers of chips that are not at hand.
install targets
compile targets_test
