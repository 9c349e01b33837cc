#include <algorithm>
#include <forward_list>

#include "capi/arguments.h"
#include "core/stack_memory.h"
#include "tensor/history.h"

using namespace anydnn;
using namespace anydnn::capi;

ops::Value capi::constant_of(const anydnn_value& value) {
  switch (value.kind) {
    case ANYDNN_VALUE_NONE: return {};
    case ANYDNN_VALUE_BOOL: return value.integer != 0;
    case ANYDNN_VALUE_INT: return value.integer;
    case ANYDNN_VALUE_REAL: return value.real;
    default: fail(ErrorKind::InvalidArgument, "a value of kind {} is not allowed here", value.kind);
  }
}

namespace {

class Converted {
 public:
  Converted(const ops::Operation& operation, const anydnn_value* arguments, size_t count) {
    const std::span given = checked(arguments, count, "arguments");
    operation.check_count(count);
    values_.reserve(count);
    for (const anydnn_value& value : given) values_.push_back(convert(value));
  }

  ops::Values values() const { return values_; }

 private:
  ops::Value convert(const anydnn_value& value) {
    switch (value.kind) {
      case ANYDNN_VALUE_TENSOR:
        if (value.pointer == nullptr) return {};
        return static_cast<const anydnn_tensor*>(value.pointer)->tensor;
      case ANYDNN_VALUE_INTS:
        return lists_.emplace_front(
            checked(static_cast<const int64_t*>(value.pointer), value.integer, "a list"));
      case ANYDNN_VALUE_DEVICE: return device_of(static_cast<const anydnn_device*>(value.pointer));
      default: return constant_of(value);
    }
  }

  StackMemory memory_;
  std::pmr::vector<ops::Value> values_{&memory_};
  std::pmr::forward_list<Dims> lists_{&memory_};
};

std::vector<uint8_t> flags_of(const bool* needed, size_t count) {
  const std::span flags = checked(needed, count, "needed");
  return {flags.begin(), flags.end()};
}

}  // namespace

anydnn_status anydnn_list_ops(const anydnn_op* const** ops, size_t* count) {
  return guarded(__func__, [&] {
    checked(ops, "ops");
    checked(count, "count") = ops::operations().size();
    *ops = reinterpret_cast<const anydnn_op* const*>(ops::operations().data());
  });
}

anydnn_status anydnn_op_find(const char* name, const anydnn_op** op) {
  return guarded(__func__, [&] {
    const std::string_view wanted = &checked(name, "name");
    const auto found =
        std::ranges::find(ops::operations(), wanted,
                          [](const ops::Operation* other) { return other->definition().name; });
    require(found != ops::operations().end(), "there is no operation named '{}'", wanted);
    checked(op, "op") = handle_for(*found);
  });
}

anydnn_status anydnn_op_describe(const anydnn_op* op, anydnn_op_info* info) {
  return guarded(__func__, [&] {
    const ops::Definition& definition = operation_of(op).definition();
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): both view whole C strings.
    checked(info, "info") = {definition.name.data(), definition.signature.data(),
                             operation_of(op).has_gradient(), definition.is_view,
                             definition.is_elementwise};
  });
}

anydnn_status anydnn_call(const anydnn_op* op, const anydnn_value* arguments, size_t argument_count,
                          anydnn_tensor** outputs, size_t capacity, size_t* output_count) {
  return guarded(__func__, [&] {
    const ops::Operation& operation = operation_of(op);
    const std::span places = checked(outputs, capacity, "outputs");
    const Converted converted(operation, arguments, argument_count);
    if (capacity == 1 && output_count == nullptr) {  // the usual call, with fewer allocations
      places[0] = handle_for(operation.run(converted.values()));
      return;
    }
    std::vector<Tensor> results = operation.run_all(converted.values());
    hand_over(results, places);
    if (output_count != nullptr) *output_count = results.size();
  });
}

anydnn_status anydnn_backward(const anydnn_op* op, const anydnn_value* arguments,
                              size_t argument_count, const bool* needed,
                              anydnn_tensor* const* outputs, anydnn_tensor* const* output_gradients,
                              size_t output_count, anydnn_tensor** gradients) {
  return guarded(__func__, [&] {
    const ops::Operation& operation = operation_of(op);
    const std::span places = checked(gradients, argument_count, "gradients");
    std::vector<Tensor> results =
        operation.backward(Converted(operation, arguments, argument_count).values(),
                           tensors_of(outputs, output_count, "outputs"),
                           tensors_of(output_gradients, output_count, "output_gradients"),
                           flags_of(needed, argument_count));
    hand_over(results, places);
  });
}

anydnn_status anydnn_backward_reads(const anydnn_op* op, const bool* needed, size_t argument_count,
                                    bool* arguments_read, bool* outputs_read, size_t output_count) {
  return guarded(__func__, [&] {
    const ops::Operation& operation = operation_of(op);
    operation.check_count(argument_count);
    const std::span arguments = checked(arguments_read, argument_count, "arguments_read");
    const std::span outputs = checked(outputs_read, output_count, "outputs_read");
    ops::Saved saved = operation.saved_for(flags_of(needed, argument_count));
    // These depend on where x lies in its storage, which a stand-in would not show.
    if (&operation == &ops::kAsStrided || &operation == &ops::kAsStridedScatter)
      saved |= ops::in(0);
    const bool reruns = operation.definition().compose != nullptr;
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = reruns || (i < ops::kMostSaved && (saved & ops::in(i)));
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = i < ops::kMostSaved && (saved & ops::out(i));
  });
}
