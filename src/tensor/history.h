// What autograd remembers of the operations that made a tensor.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "tensor/operation.h"

namespace anydnn {
namespace ops {

struct Node;

/// Where a tensor's gradient goes: to one output of a node.
struct Edge {
  std::shared_ptr<Node> node;
  int output = 0;
};

/// A node's own copy of an argument or an output.
struct Slot {
  explicit Slot(const Value& original);
  /// It borrows from the slot.
  Value value() const;

  Value plain;  // the kind, and a number or device
  Array array;  // has a storage only if backward reads it; a list is held as its sizes
  uint32_t version = 0;
  Edge edge;  // set for an argument that needs a gradient
};

/// One recorded call, or a leaf that collects a gradient.
struct Node {
  Node();
  ~Node();

  /// Later nodes have higher numbers, so falling order is a valid order for the backward pass.
  const uint64_t sequence;
  const Operation* operation = nullptr;  // null for a leaf
  std::weak_ptr<TensorImpl> leaf;
  int argument_count = 0;
  bool released = false;    // a backward pass has freed what it saved
  std::vector<Slot> slots;  // the arguments, then the outputs
};

}  // namespace ops

struct TensorImpl : ops::Array {
  explicit TensorImpl(ops::Array&& array) : ops::Array(std::move(array)) {}

  ops::Edge edge;
  /// For a view, the tensor that owns the storage and the history of writes to it.
  std::shared_ptr<TensorImpl> base;
  /// Counts changes to an owner's history. A view holds the count that its `edge` dates from.
  uint32_t revision = 0;
  bool collects_grad = false;
  /// A view, taken with recording off, of a tensor that has history.
  bool hides_writes = false;

  // Under ops::history_mutex().
  std::weak_ptr<ops::Node> leaf_node;
  Tensor grad;
};

namespace ops {

/// Guards the state that threads change merely by using the same tensor.
std::recursive_mutex& history_mutex();

/// A tensor without history; undefined if the array is.
Tensor wrap(Array array);

bool requires_grad(const TensorImpl& tensor);
Edge edge_of(const Tensor& tensor);
/// Null if no argument needs a gradient.
std::shared_ptr<Node> make_node(const Operation& operation, Values values, const Array& output,
                                std::span<const Array> more_outputs = {});

void link_view(TensorImpl& view, const Tensor& viewed);

/// Refuses a write that would be ambiguous, or that autograd could not follow.
void check_writable(const Tensor& target, bool source_requires_grad);
/// Tells autograd that `target` now holds `source`, a tensor or a number.
void note_write(const Tensor& target, const Value& source);

/// These are defined in strided.cpp, since history is rewritten in terms of them.
extern const Operation kAsStrided;
extern const Operation kAsStridedScatter;

}  // namespace ops
}  // namespace anydnn
