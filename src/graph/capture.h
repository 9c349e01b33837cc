#pragma once

#include <vector>

#include "graph/plan.h"
#include "graph/tape.h"

namespace anydnn::graph {

/// The oldest records of a tape, split into what a plan depends on and what changes between runs.
class Capture {
 public:
  Capture(Tape& tape, int count, PlanOptions options);
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  struct Entry {
    Storage* storage;
    Slot slot;
    /// Bytes added to an external storage's address and taken off its offsets, so that a window
    /// that slides over a data set keeps one plan.
    uint64_t shift;
    int64_t outside_references;
  };

  Digest key() const { return key_; }
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<uint64_t>& scalars() const { return scalars_; }
  Trace trace() const;

 private:
  int64_t shifted_offset(const RecordedOperand& operand) const;

  Tape& tape_;
  int count_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> scalars_;
  Digest key_;
};

}  // namespace anydnn::graph
