#include "dispatch/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/native/CPUFallback.h>

#include "device/devices.h"
#include "device/generator.h"

namespace anydnn_torch {
namespace {

std::atomic<bool> is_allowed = true;
std::mutex counts_mutex;
auto& counts = *new std::map<std::string, int64_t>;

/// Returns whether it is the first.
bool count_one(const std::string& name) {
  const std::scoped_lock lock(counts_mutex);
  return ++counts[name] == 1;
}

/// Draws a CPU generator's seed from the device's, whose state then decides the result as usual.
void replace_generator(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  const auto position = schema.argumentIndexWithName("generator");
  if (!position) return;
  c10::IValue& generator = torch::jit::peek(stack, *position, schema.arguments().size());
  generator = at::detail::createCPUGenerator(
      next_key(generator.isNone() ? default_generator(-1) : generator.toGenerator()));
}

/// Asks Python to register one of PyTorch's decompositions as the kernel.
bool register_decomposition(const c10::OperatorHandle& op) {
  static const auto ask = c10::Dispatcher::singleton().findSchemaOrThrow("anydnn::decompose", "");
  torch::jit::Stack stack = {c10::toString(op.operator_name())};
  ask.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
  return stack[0].toBool();
}

/// What is not contiguous stays so. A gradient, such as that of `det` in PyTorch 2.11, may tell
/// from the device's tensor which way the CPU's kernel went.
std::vector<at::Tensor> to_cpu(at::TensorList tensors) {
  std::vector<at::Tensor> copies;
  for (const at::Tensor& tensor : tensors) {
    at::Tensor& copy = copies.emplace_back(tensor.cpu());
    if (tensor.is_contiguous() || !copy.is_contiguous()) continue;
    std::vector<int64_t> with_gaps = copy.sizes().vec();
    with_gaps.push_back(2);
    copy = copy.new_empty(with_gaps).select(-1, 0).copy_(copy);
  }
  return copies;
}

void without_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (register_decomposition(op)) {
    return op.callBoxedForDispatchKey(c10::DispatchKey::PrivateUse1, *stack);
  }
  fall_back(op, *stack, nullptr);
}

}  // namespace

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack& stack, const char* reason) {
  const std::string name = c10::toString(op.operator_name());
  const std::string lack =
      "anydnn has no kernel for " + name + (reason ? " with " : "") + (reason ? reason : "");
  TORCH_CHECK_NOT_IMPLEMENTED(is_allowed, lack, ", and the CPU fallback is turned off");
  if (count_one(name)) {
    TORCH_WARN(lack, ", so it runs on the CPU, which is slow");
  }
  replace_generator(op.schema(), stack);
  at::native::cpu_fallback(op, &stack, /*error_on_views=*/true);
}

void allow_fallback(bool allowed) { is_allowed = allowed; }

std::map<std::string, int64_t> fallback_counts() {
  const std::scoped_lock lock(counts_mutex);
  return counts;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) { m.impl("_to_cpu", to_cpu); }

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<without_kernel>());
}

}  // namespace anydnn_torch
