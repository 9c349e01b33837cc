#pragma once

#include <span>
#include <vector>

#include "core/hash.h"
#include "graph/record.h"

namespace anydnn::graph {

struct RecordedOperand {
  OperandKind kind;
  DType dtype;
  StoragePtr storage;
  Layout layout;
  uint64_t bits;
};

struct Record {
  Primitive primitive;
  int output_count = 0;
  bool is_update = false;                 // it writes to a tensor that the caller already had
  std::vector<RecordedOperand> operands;  // outputs first
  Digest digest;                          // of all but storages, their offsets and scalar values
  uint64_t cut_cost = 0;                  // how bad a place for a cut the start of this record is

  std::span<const RecordedOperand> outputs() const {
    return std::span(operands).first(output_count);
  }
  std::span<const RecordedOperand> inputs() const {
    return std::span(operands).subspan(output_count);
  }
};

/// The records that have not run yet, in a ring that allocates nothing once it is warm.
class Tape {
 public:
  static constexpr int kWindow = 2048;

  void append(const Primitive& primitive, std::span<const Argument> outputs,
              std::span<const Argument> inputs);
  int size() const { return size_; }
  Record& operator[](int i) { return ring_[(head_ + i) % kWindow]; }
  /// Forgets the oldest records, and with them their hold on storages.
  void drop(int count);

  /// How many records to run when the window is full. The choice depends on content alone, so a
  /// loop is cut at the same places in every round, and its plans repeat.
  int choose_cut();
  /// Where to split the first `count` records so that the fewest temporaries come to need memory.
  int choose_split(int count);

 private:
  /// For each place from `first` to `end`, the size of the temporaries that span it, counting those
  /// that are used only within that stretch.
  std::vector<uint64_t> crossing_bytes(int first, int end);

  std::vector<Record> ring_{kWindow};
  int head_ = 0;
  int size_ = 0;
  uint64_t recent_ = 0;  // a hash of the last few records
};

}  // namespace anydnn::graph
