#pragma once

#include <list>

#include "operators/node.h"
#include "tensor/evaluation.h"

namespace anydnn_ort {

struct Graph {
  std::vector<Node> nodes;  // in topological order
  std::vector<Port> inputs, outputs;
  std::unordered_map<std::string, Tensor> weights;
};

/// Nodes that run as one. The first run with some input shapes goes node by node and folds the
/// constants, the second is recorded, and later ones repeat that recording in one call.
/// It serves one thread at a time.
class Partition {
 public:
  Partition(Graph graph, anydnn_device* device, bool float16);

  /// Starts the work. It waits only if an index may turn out to be bad.
  std::vector<Handle> run(const std::vector<Handle>& inputs);

 private:
  /// What is kept for one set of input shapes.
  struct Specialization {
    Ints key;
    std::vector<Tensor> constants;
    bool is_repeatable = false;
    bool may_fault = false;
    std::shared_ptr<anydnn_function> function;
  };

  /// The contents of the inputs that count as constants. None for the others.
  using Contents = std::vector<std::optional<Ints>>;

  Contents contents_of(const std::vector<Handle>& inputs) const;
  Specialization& specialization_for(const std::vector<Handle>& inputs, const Contents& contents);
  std::vector<Handle> evaluate(Specialization& kept, const std::vector<Handle>& inputs,
                               const Contents& contents);
  std::vector<Handle> record(Specialization& kept, const std::vector<Handle>& inputs,
                             const Contents& contents);
  std::optional<std::vector<Handle>> repeat(const Specialization& kept,
                                            const std::vector<Handle>& inputs) const;

  Graph graph_;
  anydnn_device* device_;
  bool float16_;
  /// The last node that reads or makes each value. Values that go early may stay in registers.
  std::unordered_map<std::string_view, size_t> last_use_;
  /// Inputs that shapes were found to depend on, such as the second of a Reshape.
  Inputs steering_;
  Constants constants_;
  std::list<Specialization> specializations_;  // the latest first
};

}  // namespace anydnn_ort
