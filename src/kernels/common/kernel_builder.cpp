#include "kernels/common/kernel_builder.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"

namespace anydnn::kernels {
namespace {

/// Leaves room to step past the end of a range without wrapping.
constexpr int64_t kLargestSize = (int64_t{1} << 32) - (1 << 20);
/// Twice any index near it still fits 32 bits.
constexpr int64_t kModestSize = int64_t{1} << 30;

}  // namespace

Type value_type(DType type) {
  switch (compute_type(type)) {
    case DType::Bool: return Type::Bool;
    case DType::Int32: return Type::I32;
    case DType::Int64: return Type::I64;
    case DType::Float32: return Type::F32;
    default: return Type::F64;
  }
}

int power_of_two_in(int64_t count, int limit) {
  int result = 1;
  while (result * 2 <= limit && count % (result * 2) == 0) result *= 2;
  return result;
}

int default_threads(const Capabilities& capabilities) {
  return std::min<int>(256, std::bit_floor<unsigned>(capabilities.workgroup_size));
}

int64_t saturating_threads(const Capabilities& capabilities) {
  return int64_t{1024} * capabilities.compute_units;
}

Divisor::Result Divisor::divide(Value dividend) const {
  if (size_.constant_bits() == 1) return {dividend, dividend * 0};
  const Value high = mul_high(dividend, multiplier_);
  const Value rest = shifts_[0].defined() ? (dividend - high) >> shifts_[0] : dividend;
  const Value quotient = (high + rest) >> shifts_[1];
  return {quotient, dividend - quotient * size_};
}

Values Unraveller::operator()(Value index) const {
  Values coordinates(rank_);
  for (int axis = rank_ - 1; axis > 0; --axis) {
    const auto [quotient, remainder] = inner_[axis - 1].divide(index);
    coordinates[axis] = remainder;
    index = quotient;
  }
  if (rank_ > 0) coordinates[0] = index;
  return coordinates;
}

Value dot(std::span<const Value> coordinates, std::span<const Value> strides, Value start) {
  for (size_t i = 0; i < coordinates.size(); ++i) start = start + coordinates[i] * strides[i];
  return start;
}

KernelBuilder::KernelBuilder(Lowering& lowering, int threads, bool subgroups)
    : Builder(threads, subgroups && lowering.capabilities.subgroup_size > 0 &&
                               threads % lowering.capabilities.subgroup_size == 0
                           ? lowering.capabilities.subgroup_size
                           : 0),
      lowering_(lowering) {}

Value KernelBuilder::literal(int64_t number) {
  return parameter(Type::U32, {.value = static_cast<uint32_t>(number)});
}

Value KernelBuilder::opaque_zero() {
  if (!opaque_zero_.defined()) opaque_zero_ = literal(0);
  return opaque_zero_;
}

Value KernelBuilder::size(int64_t number) {
  if (std::abs(number) > kLargestSize) {
    fail(ErrorKind::Unsupported, "an operation spans {} elements, over a GPU's limit of {}", number,
         kLargestSize);
  }
  return literal(number);
}

Value KernelBuilder::stride(int64_t number) {
  return number == 0 || number == 1 ? u32(number) : size(number);
}

Values KernelBuilder::strides(const Dims& numbers) {
  Values result;
  for (int64_t number : numbers) result.push_back(stride(number));
  return result;
}

Divisor KernelBuilder::divisor(int64_t number, int64_t bound) {
  return number == 1 ? Divisor(u32(1), {}, {}, {}) : any_divisor(number, bound);
}

Divisor KernelBuilder::any_divisor(int64_t number, int64_t bound) {
  // Granlund and Montgomery's round-up method, exact for every 32-bit dividend.
  const Value value = size(number);
  const int bits = std::bit_width(static_cast<uint64_t>(number - 1));
  const uint64_t multiplier = (((uint64_t{1} << bits) - number) << 32) / number + 1;
  const Value factor = literal(static_cast<int64_t>(multiplier));
  if (bound <= kModestSize) return {value, factor, {}, literal(bits)};
  return {value, factor, literal(std::min(bits, 1)), literal(std::max(bits - 1, 0))};
}

Unraveller KernelBuilder::unraveller(const Dims& sizes) {
  std::vector<Divisor> inner;
  for (int axis = 1; axis < sizes.size(); ++axis) {
    inner.push_back(divisor(sizes[axis], sizes.product()));
  }
  return Unraveller(std::move(inner), sizes.size());
}

Value KernelBuilder::pointer(int slot, uint64_t byte_offset) {
  auto known = std::ranges::find_if(arguments(), [&](const ir::Argument& argument) {
    return argument.kind == ir::Argument::Kind::Buffer && argument.slot == slot &&
           argument.value == byte_offset;
  });
  if (known != arguments().end()) {
    return emit(ir::Op::Parameter, Type::Pointer, {}, known - arguments().begin());
  }
  return parameter(Type::Pointer, {ir::Argument::Kind::Buffer, slot, byte_offset});
}

Value KernelBuilder::pointer(const Operand& operand) {
  return pointer(operand.slot, operand.layout.offset * size_of(operand.dtype));
}

Value KernelBuilder::scalar(const Operand& operand) {
  const ir::Argument argument{ir::Argument::Kind::Scalar, operand.slot};
  if (operand.dtype == DType::Bool) return parameter(Type::U32, argument) != 0;
  return parameter(value_type(operand.dtype), argument);
}

Value KernelBuilder::check_index(Value index, Value extent, uint16_t label, Value active) {
  const Value wide = bitcast(convert(index, Type::I64), Type::U64);
  const Value valid = wide < convert(extent, Type::U64);
  when(active & !valid, [&] {
    Values fault = split_words(bitcast(wide, Type::Words2));  // laid out as IndexFault
    fault.push_back(extent);
    fault.push_back(parameter(Type::U32, {.value = label + uint64_t{1}}));
    const Value record = pointer(lowering_.fault_slot, 0);
    const Value is_first = load(record, u32(3), 4, 4) == 0;
    when(is_first, [&] { store(record, u32(0), 16, 16, join_words(fault)); });
  });
  return valid;
}

Launch& KernelBuilder::launch(int64_t groups, double bytes, double flops) {
  if (groups > kLargestSize) {
    fail(ErrorKind::Unsupported, "an operation needs {} workgroups, over the limit of {}", groups,
         kLargestSize);
  }
  Launch launch{finish(), arguments(), static_cast<uint32_t>(groups), flops, bytes};
  ensure(launch.kernel.shared_bytes() <= capabilities().shared_bytes &&
             launch.kernel.threads <= capabilities().workgroup_size,
         "a kernel of {} threads and {} shared bytes does not fit the device",
         launch.kernel.threads, launch.kernel.shared_bytes());
  return lowering_.launches.emplace_back(std::move(launch));
}

Operand Lowering::scratch(DType type, const Dims& sizes) {
  const int slot = first_scratch_slot + static_cast<int>(scratch_bytes.size());
  scratch_bytes.push_back(sizes.product() * size_of(type));
  return {OperandKind::Buffer, type, slot, Layout::contiguous(sizes)};
}

}  // namespace anydnn::kernels
