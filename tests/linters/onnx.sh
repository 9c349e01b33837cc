# shellcheck shell=bash
# clang-tidy can read the provider only once the build knows ONNX Runtime's headers.
if [ "$command" = lint ] && grep -q onnxruntime/ <<<"$files"; then
  (install onnxruntime && compile build.ninja)
fi
