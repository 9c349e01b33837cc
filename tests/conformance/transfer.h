// Moves values between host and device as raw bytes, so that no cast or copy kernel under test
// has a hand in a test's inputs or in reading its results.
#pragma once

#include "conformance/reference/layers.h"

namespace conformance {

using namespace anydnn;
using namespace reference;

/// How a tensor lies in its storage. What lies between its elements is NaN, or -1.
enum class Placement {
  Contiguous,
  Offset,        // starts one element in, so no vector load is aligned
  Gapped,        // every other element, with an offset
  Transposed,    // the last two dimensions are swapped in memory
  Reversed,      // the first dimension is innermost
  ChannelsLast,  // the second dimension is innermost
};

Tensor upload(const Array& values, Placement placement = Placement::Contiguous, Device device = {});
std::vector<double> download(const Tensor& tensor);

/// Rounds the values to the type.
Array array_of(const std::vector<double>& values, const Dims& shape, DType type);
inline Tensor tensor_of(const std::vector<double>& values, DType type = DType::Float32) {
  return upload(array_of(values, {static_cast<int64_t>(values.size())}, type));
}

}  // namespace conformance
