// One call of a table's kernel, on the dispatcher's stack of boxed arguments.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "device/storage.h"
#include "table.h"

namespace anydnn_torch {

/// A row, as it serves one overload.
struct Binding {
  Binding(const Row& source, const c10::FunctionSchema& target);

  const Row& row;
  const c10::FunctionSchema& schema;
  std::optional<Op> operation;                   // if the row names one
  c10::SmallVector<std::string_view, 12> names;  // of the parameters
  int input_count = 0;                           // the out= parameters follow
  c10::SmallVector<int, 3> written;
  /// For each result, the argument that it is written to, or -1.
  c10::SmallVector<int, 3> destinations;
};

/// A tensor whose gradient the library's autograd is to find.
struct Tracked {
  const c10::TensorImpl* tensor;
  Array leaf;
};

struct Frame {
  /// Finds the device.
  Frame(const Binding& called, const torch::jit::Stack& stack);

  /// Runs the kernel.
  Results run();
  /// The library's view of a tensor argument.
  Array convert(const at::Tensor& tensor, bool channels_last = false);
  /// The values that the overload returns, after writing those that go to its arguments.
  c10::SmallVector<c10::IValue, 3> deliver(Results& results);

  const Binding& binding;
  const c10::ArrayRef<c10::IValue> arguments;
  c10::DeviceIndex device = -1;
  /// If set, this collects the arguments that require gradients.
  std::vector<Tracked>* tracked = nullptr;
  Taken taken;
};

/// Calls `visit` on each defined tensor among the arguments, in lists too.
template <typename Visit>
void for_each_tensor(c10::ArrayRef<c10::IValue> arguments, Visit visit) {
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      if (argument.toTensor().defined()) visit(argument.toTensor());
    } else if (argument.isList()) {
      for (const c10::IValue& item : argument.toListRef()) {
        if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
      }
    }
  }
}

/// Replaces the arguments on the stack with the results. Throws Declined, with the stack intact.
void run_kernel(const Binding& binding, torch::jit::Stack& stack);
/// The kernel, for either key, of an overload that ATen would compose from others.
void run_with_history(const Binding& binding, const c10::OperatorHandle& op,
                      c10::DispatchKeySet keys, torch::jit::Stack& stack);

/// Registers every table, and returns the overloads that this PyTorch does not have.
std::vector<std::string> install_tables();

}  // namespace anydnn_torch
