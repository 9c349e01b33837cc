// A node of an ONNX graph, copied out of the runtime's.
#pragma once

#include <optional>
#include <string_view>

#include "tensor/tensor.h"

namespace anydnn_ort {

/// An input or output, as far as it is known before a run.
struct Port {
  std::string name;  // empty if it was left out
  anydnn_dtype dtype = ANYDNN_NO_DTYPE;
  std::string foreign_type;  // what it holds, where the library has no such type
  int rank = -1;             // if unknown
  /// The elements of a short constant of type float32 or bool.
  std::optional<std::vector<float>> values;
};

/// A single number is a list of one.
struct Attribute {
  std::string name;
  Ints ints;
  std::vector<float> reals;
  std::vector<std::string> texts;
  Tensor tensor;
};

struct Node {
  std::string name, domain, type;
  int version;  // the operator set in which this form of the operator appeared
  std::vector<Port> inputs, outputs;
  std::vector<Attribute> attributes;

  bool has_input(size_t i) const { return i < inputs.size() && !inputs[i].name.empty(); }
  bool has_output(size_t i) const { return i < outputs.size() && !outputs[i].name.empty(); }

  /// Null if the node has no such attribute.
  const Attribute* find(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t otherwise = 0) const;
  bool flag(std::string_view attribute, bool otherwise = false) const;
  double real(std::string_view attribute, double otherwise) const;
  std::string_view text(std::string_view attribute, std::string_view otherwise = "") const;
  Ints ints(std::string_view attribute, const Ints& otherwise = {}) const;
};

}  // namespace anydnn_ort
