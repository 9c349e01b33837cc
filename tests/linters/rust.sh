# shellcheck shell=bash disable=SC2154 # ./dev sets $root, $command and $files
# rustfmt and clippy, and the bindings that bindgen makes of the C header.
if grep -qE '\.rs$|^include/anydnn/anydnn\.h$' <<<"$files"; then
  (install juice)
  cargo=("$root/integrations/juice/with-tools.sh" cargo --quiet --locked)
  bindings=$root/integrations/juice/anydnn/src/sys.rs
  # libclang comes without headers such as stddef.h, so it borrows the compiler's.
  generated=$("${cargo[@]}" run --package generate-bindings -- \
    -isystem "$("${CXX:-g++}" -print-file-name=include)")
  if [ "$command" = format ]; then
    echo "$generated" >"$bindings"
    "${cargo[@]}" fmt --all
  else
    diff "$bindings" - <<<"$generated" ||
      die "the Rust bindings differ from the C header; run: ./dev format include/anydnn/anydnn.h"
    "${cargo[@]}" fmt --all --check
    "${cargo[@]}" clippy --workspace --all-targets -- --deny warnings
  fi
fi
