// Takes down what a thread records, so that it can be repeated on other storages.
#pragma once

#include <unordered_map>
#include <vector>

#include "graph/tape/routine.h"

namespace anydnn::graph {

/// The thread's draft for as long as it lives. A thread has at most one.
class Draft {
 public:
  enum class Mode : uint8_t {
    Runs,    // the primitives go to the tape too
    Dry,     // they do not, so what they make has no contents, and a refusal is an error at once
    Defers,  // the same for one operation, but a refusal throws Interrupted
  };
  /// No Error, so that it passes through every operation.
  struct Interrupted {};

  enum class Origin : uint8_t { Input, Earlier, Uploaded, Made };
  /// A storage that the draft has met.
  struct Slot {
    Origin origin;
    std::weak_ptr<Storage> storage;  // also keeps its address from being used again
    StoragePtr kept;                 // if it is earlier or uploaded
    runtime::Device* device;
    uint64_t bytes;
    DType type = DType::UInt8;
    bool is_written = false;
    bool is_suggested = false;           // as a formula
    bool is_gradient = false;            // that a leaf holds
    bool is_result = false;              // for the caller to set
    int64_t first = INT64_MAX, end = 0;  // the elements that were touched
    int first_node = -1, last_node = -1;
  };

  /// Numbers that a repetition may replace, known by their addresses. The draft is refused if
  /// anything but a floating-point Map uses one.
  using OpenNumbers = std::span<const Scalar* const>;

  /// A stretch of the nodes. Storages that only it uses are its routine's temporaries.
  struct Part {
    struct Port {
      int slot;
      int64_t offset;
      bool is_last_use;
    };
    struct Opening {
      int place, number;  // among the scalars, and among the open numbers
      DType type;
    };
    RoutinePtr routine;
    std::vector<Port> ports;
    std::vector<uint64_t> scalars;
    std::vector<int> random_keys;  // which of the scalars
    std::vector<Opening> openings;
  };

  explicit Draft(Mode mode, OpenNumbers open_numbers = {});
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  static Draft* current();
  /// Says that this thread is about to do something that no draft can repeat.
  static void refuse(const char* reason);
  /// Says that this thread has found a storage as the gradient of a leaf.
  static void note_gradient(const StoragePtr& storage);
  /// Says that what this thread records may depend on the value of a number.
  static void note_read(const Scalar& number);

  bool runs() const { return mode_ == Mode::Runs; }
  bool defers() const { return mode_ == Mode::Defers; }
  /// Throws ErrorKind::Unsupported if refuse() was called.
  void check_repeatable() const;
  size_t node_count() const { return nodes_.size(); }
  std::vector<Slot>& slots() { return slots_; }

  /// A storage that it has not met yet gets `origin`.
  int slot_of(const StoragePtr& storage, Origin origin = Origin::Earlier);
  void note(const Primitive& primitive, std::span<const Argument> outputs,
            std::span<const Argument> inputs);
  /// Gives up the nodes, as parts that each suit one plan.
  std::vector<Part> divide();

 private:
  struct NotedScalar {
    uint64_t bits;
    int open_number;  // or -1
  };

  int position_of(const Scalar* number) const;
  Operand operand_of(const Argument& argument, bool is_output);
  std::vector<int> choose_ends() const;
  Part take_part(int first, int end);

  const Mode mode_;
  const OpenNumbers open_numbers_;
  const char* refusal_ = nullptr;
  std::vector<Slot> slots_;
  std::unordered_map<const Storage*, int> numbers_;
  std::vector<Node> nodes_;
  std::vector<NotedScalar> scalars_;
};

}  // namespace anydnn::graph
