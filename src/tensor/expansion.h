// An operation is lowered once for each set of arguments, and from then on costs one record.
#pragma once

#include "tensor/operation.h"

namespace anydnn::ops {

class Function;

/// One call of an operation. All that its lowering depends on must be added before run().
class Expansion {
 public:
  enum class Pass : uint8_t { Forward, Backward, BackwardAlone };

  Expansion(const Operation& operation, Pass pass, Values values);

  void add(const auto& values, Saved open = 0) {
    add_word(values.size());
    for (const auto& value : values) {
      add_value(value, open & 1);
      open >>= 1;
    }
  }

  /// What `lower` would return, with the same records made. It may be called twice, or not at all.
  std::vector<Array> run(const auto& lower) {
    return run([](const void* given) { return (*static_cast<decltype(&lower)>(given))(); }, &lower);
  }

 private:
  static constexpr int kMostArrays = 32, kMostWords = 512;
  using Lower = std::vector<Array> (*)(const void*);

  void add_word(uint64_t word) { words_[word_count_++] = word; }
  void add_value(const Value& value, bool is_open);
  void add_array(const Array& array);
  std::vector<Array> run(Lower lower, const void* context);
  /// Null if the lowering cannot be repeated.
  std::shared_ptr<const Function> trace(Lower lower, const void* context) const;

  bool is_regular_;  // or else it is lowered every time
  int word_count_ = 0, array_count_ = 0;
  uint64_t words_[kMostWords];
  const Array* arrays_[kMostArrays];
  size_t open_count_ = 0;
  const Scalar* open_numbers_[kMostSaved];
};

}  // namespace anydnn::ops
