#include "conformance/transfer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace conformance {
namespace {

uint64_t float16_bits(double value) {
  uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  double size = std::abs(value);
  if (!std::isfinite(size)) return sign | (std::isnan(size) ? 0x7e00 : 0x7c00);
  int exponent = std::max(std::ilogb(size), -14);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(size, 10 - exponent)));
}

double float16_value(uint64_t bits) {
  int exponent = static_cast<int>(bits >> 10 & 31);
  int fraction = static_cast<int>(bits & 1023);
  double size = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

uint64_t bits_of(DType type, double value) {
  switch (type) {
    case DType::Float64: return std::bit_cast<uint64_t>(value);
    case DType::Float32: return std::bit_cast<uint32_t>(static_cast<float>(value));
    case DType::BFloat16: return bits_of(DType::Float32, value) >> 16;
    case DType::Float16: return float16_bits(value);
    default: return static_cast<int64_t>(value);
  }
}

double value_of(DType type, uint64_t bits) {
  switch (type) {
    case DType::Float64: return std::bit_cast<double>(bits);
    case DType::Float32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::BFloat16: return value_of(DType::Float32, bits << 16);
    case DType::Float16: return float16_value(bits);
    case DType::Int8: return static_cast<int8_t>(bits);
    case DType::Int16: return static_cast<int16_t>(bits);
    case DType::Int32: return static_cast<int32_t>(bits);
    default: return static_cast<double>(static_cast<int64_t>(bits));
  }
}

Dims strides_for(const Dims& shape, Placement placement) {
  Dims order = shape;  // innermost first
  std::iota(order.begin(), order.end(), 0);
  if (placement == Placement::ChannelsLast && shape.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  if (placement != Placement::Reversed) std::ranges::reverse(order);
  if (placement == Placement::Transposed && shape.size() > 1) std::swap(order[0], order[1]);
  Dims strides = shape;
  int64_t stride = placement == Placement::Gapped ? 2 : 1;
  for (int64_t dim : order) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

int64_t place_of(const Dims& index, const Dims& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

}  // namespace

Tensor upload(const Array& values, Placement placement, Device device) {
  size_t width = size_of(values.dtype());
  Dims strides = strides_for(values.shape(), placement);
  int64_t offset = placement == Placement::Offset || placement == Placement::Gapped ? 1 : 0;
  int64_t length = offset + values.numel() * (placement == Placement::Gapped ? 2 : 1);
  std::vector<std::byte> bytes(length * width, std::byte{0xff});
  for_each_index(values.shape(), [&](const Dims& at) {
    uint64_t bits = bits_of(values.dtype(), values.at(at).value);
    std::memcpy(&bytes[(offset + place_of(at, strides)) * width], &bits, width);
  });
  if (placement == Placement::Contiguous) {
    return from_bytes(bytes, values.shape(), values.dtype(), device);
  }
  return as_strided(from_bytes(bytes, {length}, values.dtype(), device), values.shape(), strides,
                    offset);
}

std::vector<double> download(const Tensor& tensor) {
  std::vector<double> values;
  if (tensor.numel() == 0) return values;
  size_t width = size_of(tensor.dtype());
  int64_t length = place_of(index_of(tensor.shape(), tensor.numel() - 1), tensor.strides()) + 1;
  std::vector<std::byte> bytes(length * width);
  as_strided(tensor.detach(), {length}, {1}, tensor.offset()).read(bytes);
  Dims strides = tensor.strides();
  DType type = tensor.dtype();
  for_each_index(tensor.shape(), [&](const Dims& at) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[place_of(at, strides) * width], width);
    values.push_back(value_of(type, bits));
  });
  return values;
}

Array array_of(const std::vector<double>& values, const Dims& shape, DType type) {
  Numbers rounded;
  for (double value : values) rounded.emplace_back(round_to(type, value));
  return {shape, type, rounded};
}

}  // namespace conformance
