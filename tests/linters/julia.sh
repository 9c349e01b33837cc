# shellcheck shell=bash disable=SC2154
# Fatou formats and lints Julia. It is not on conda-forge.
if grep -q '\.jl$' <<<"$files"; then
  fatou_version=0.24.0
  fatou=$deps/fatou-$fatou_version/bin/fatou
  [ -x "$fatou" ] || python -m pip install --quiet --root-user-action ignore \
    --target "$deps/fatou-$fatou_version" "fatou==$fatou_version" >&2
  if [ "$command" = lint ]; then
    on_files '\.jl$' "$fatou" format --line-width 100 --check
    on_files '\.jl$' "$fatou" lint --quiet
  else
    on_files '\.jl$' "$fatou" format --line-width 100 --safe --quiet
  fi
fi
