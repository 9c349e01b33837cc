# shellcheck shell=bash disable=SC2154
# clang-tidy can read the provider only once the build knows ONNX Runtime's headers.
if [ "$command" = lint ] && grep -q onnxruntime/ <<<"$files"; then
  (install onnxruntime && compile build.ninja)
fi
