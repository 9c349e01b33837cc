// Running a row's kernel, and handing its results to PyTorch as new tensors, in place or to out=.
#include <ATen/ScalarOps.h>
#include <ATen/native/Resize.h>
#include <c10/core/DefaultDtype.h>

#include <map>

#include "device/storage.h"
#include "dispatch/frame.h"

namespace anydnn_torch {
namespace {

/// The tensors that a call reads, without its out= arguments.
template <typename Visit>
void for_each_input(const Frame& frame, Visit visit) {
  for_each_tensor(frame.arguments.slice(0, frame.binding.input_count), visit);
}

Dims strides_for(const Frame& frame, const Value& result) {
  if (!result.dims.empty()) return result.dims;
  const Ints shape = result.array.shape();
  const Strides rule = frame.binding.row.strides;
  if (rule == Strides::RowMajor || shape.size() < 2) return row_major_strides(shape);
  c10::SmallVector<Layout, 4> inputs;
  bool all_row_major = true, channels_last = false;
  for_each_input(frame, [&](const at::Tensor& tensor) {
    if (inputs.empty() && rule == Strides::Format) {
      channels_last = tensor.dim() == shape.size() &&
                      tensor.suggest_memory_format() != c10::MemoryFormat::Contiguous;
    }
    all_row_major = all_row_major && tensor.is_contiguous();
    inputs.push_back(layout_of(tensor));
  });
  if (rule == Strides::Elementwise && !all_row_major) return elementwise_strides(shape, inputs);
  return channels_last ? channels_last_strides(shape) : row_major_strides(shape);
}

/// The library takes integers to float32, and PyTorch to a default type that scripts may set.
void apply_default_type(const Frame& frame, Array& result) {
  if (result.dtype() != ANYDNN_FLOAT32 || frame.binding.row.strides != Strides::Elementwise) return;
  const c10::ScalarType wanted = c10::get_default_dtype_as_scalartype();
  if (wanted == c10::kFloat) return;
  bool any_floating = false;
  for_each_input(frame, [&](const at::Tensor& tensor) {
    any_floating |=
        tensor.is_floating_point() && !tensor.unsafeGetTensorImpl()->is_wrapped_number();
  });
  if (any_floating) return;
  if (wanted == c10::kDouble) decline("integers while the default type is float64");
  result = cast(result, library_type(wanted));
}

c10::IValue fresh(Frame& frame, const Value& result, const c10::Argument& declared) {
  if (result.array.defined()) {
    return at::Tensor(
        tensor_of(exclusive(result.array, frame.taken), strides_for(frame, result), frame.device));
  }
  const bool wants_tensor = declared.type()->kind() == c10::TypeKind::TensorType;
  if (result.is_none()) return wants_tensor ? c10::IValue(at::Tensor()) : c10::IValue();
  const c10::Scalar number = result.plain.kind == ANYDNN_VALUE_REAL ? c10::Scalar(result.plain.real)
                             : result.plain.kind == ANYDNN_VALUE_BOOL
                                 ? c10::Scalar(result.plain.integer != 0)
                                 : c10::Scalar(result.plain.integer);
  return wants_tensor ? c10::IValue(c10::scalar_to_tensor(number)) : c10::IValue(number);
}

/// An expanded tensor's elements, each once.
at::Tensor unexpanded(at::Tensor tensor) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.stride(dim) == 0 && tensor.size(dim) > 1) tensor = tensor.narrow(dim, 0, 1);
  }
  return tensor;
}

void write(Frame& frame, const Value& result, int destination) {
  const at::Tensor& target = frame.arguments[destination].toTensor();
  TORCH_CHECK(target.device() == c10::Device(kAnydnn, frame.device),
              "Expected all tensors to be on the same device, but ", frame.binding.schema.name(),
              " got an output on ", target.device(), " and inputs on anydnn:", int{frame.device});
  if (result.is_number()) op<"fill_">(array_of(unexpanded(target)), result);
  const Array& values = result.array;
  if (!values.defined()) return;

  TORCH_CHECK(c10::canCast(aten_type(values.dtype()), target.scalar_type()), "result type ",
              aten_type(values.dtype()), " can't be cast to the desired output type ",
              target.scalar_type());
  const c10::IntArrayRef shape(values.shape().data(), values.shape().size());
  if (shape != target.sizes()) {
    TORCH_CHECK(frame.binding.schema.arguments()[destination].is_out(), "output with shape ",
                target.sizes(), " doesn't match the broadcast shape ", shape);
    at::native::resize_output(target, shape);
    target.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides_for(frame, result));
  }
  overwrite(target, values, frame.taken);
}

/// Viewing one argument may move the elements of another in the same storage, and a write to the
/// array from before would be lost. So all such moves come first.
void settle_shared_storages(const Frame& frame) {
  std::map<const c10::StorageImpl*, c10::ScalarType> types;
  for_each_input(frame, [&](const at::Tensor& tensor) {
    if (!tensor.is_privateuseone() || tensor.storage().use_count() == 1) return;
    const auto known = types.emplace(tensor.storage().unsafeGetStorageImpl(), tensor.scalar_type());
    if (known.first->second != tensor.scalar_type()) decline("one storage in two types");
    array_of(tensor);
  });
}

}  // namespace

Results Frame::run() {
  follow_determinism();
  for (int i : binding.written) for_each_tensor(arguments[i], spare_snapshots);
  Call call(*this);
  if (!binding.operation) {
    if (!binding.written.empty()) settle_shared_storages(*this);
    return binding.row.kernel(call);
  }
  c10::SmallVector<Value, 4> values;
  for (int i = 0; i < binding.input_count; ++i) values.push_back(call[i]);
  const c10::SmallVector<Argument, 8> list(values.begin(), values.end());
  if (binding.destinations.size() == 1) return binding.operation->run(list);
  return binding.operation->all(list, binding.destinations.size());
}

c10::SmallVector<c10::IValue, 3> Frame::deliver(Results& results) {
  results.resize(binding.destinations.size());
  c10::SmallVector<c10::IValue, 3> returned;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].array.defined()) apply_default_type(*this, results[i].array);
    if (const int destination = binding.destinations[i]; destination >= 0) {
      write(*this, results[i], destination);
      returned.push_back(arguments[destination]);
    } else {
      returned.push_back(fresh(*this, results[i], binding.schema.returns()[i]));
    }
  }
  return returned;
}

void run_kernel(const Binding& binding, torch::jit::Stack& stack) {
  Frame frame(binding, stack);
  Results results = frame.run();
  auto returned = frame.deliver(results);
  torch::jit::drop(stack, frame.arguments.size());
  for (c10::IValue& value : returned) stack.push_back(std::move(value));
}

}  // namespace anydnn_torch
