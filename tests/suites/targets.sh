# shellcheck shell=bash disable=SC2154
# Kernels, through the compilers of chips that are not at hand.
(install targets && install hiprtc) # their programs stay off the PATH
"$root/deps/unpack-debian" "$root/deps/radv.debian" "$deps/radv"
"$root/deps/unpack-debian" "$root/deps/offline-compilers.debian" "$deps/offline-compilers"
compile targets_test
