// Operations that are lowered once, and then repeated on other arrays without being lowered again.
#pragma once

#include "graph/tape/draft.h"
#include "tensor/array.h"

namespace anydnn::ops {

/// Null, or an undefined array, stands for none.
using ArrayList = std::span<const Array* const>;

/// Counts calls of set_data(), each of which may leave a function with a storage that is out of
/// use.
inline std::atomic<uint64_t> data_replacements = 0;

/// It never changes, so any number of threads may call it.
class Function {
 public:
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }
  size_t node_count() const { return node_count_; }
  /// The distinct keys of its random primitives, as they were when it was recorded.
  const std::vector<int64_t>& random_keys() const { return random_keys_; }

  /// Whether a call reads, writes or returns the input. If not, that may be left out.
  bool uses(size_t input) const { return inputs_[input].is_used; }
  /// Whether the operations would be lowered on `inputs` as they were when it was recorded.
  bool fits(ArrayList inputs) const;
  /// The inputs must fit. `random_keys` replace its own, unless there are none.
  /// It takes as many open numbers as its builder did.
  std::vector<Array> call(ArrayList inputs, std::span<const int64_t> random_keys = {},
                          graph::Draft::OpenNumbers numbers = {}) const;

 private:
  friend class FunctionBuilder;

  /// An input or an output, without its storage. Storages are numbered: first the inputs', then
  /// the kept ones, then those that each call makes.
  struct View {
    Array array;
    int storage = -1;
    bool is_used = false;
  };
  struct Blank {
    runtime::Device* device;
    uint64_t bytes;
    bool is_result;
  };

  bool writes_to_aliases(ArrayList inputs) const;

  std::vector<View> inputs_, outputs_;
  std::vector<graph::StoragePtr> kept_;
  std::vector<Blank> blanks_;
  std::vector<int> written_;  // among the inputs' storages and the kept ones
  std::vector<graph::Draft::Part> parts_;
  std::vector<int64_t> random_keys_;
  size_t node_count_ = 0;
  bool is_deterministic_ = false;
};

/// Takes down what this thread does while it lives.
class FunctionBuilder {
 public:
  FunctionBuilder(ArrayList inputs, graph::Draft::Mode mode,
                  graph::Draft::OpenNumbers numbers = {});

  /// The storages that the stretch has filled and that something still holds, each as a vector.
  std::vector<Array> held();
  /// Throws ErrorKind::Unsupported if the stretch cannot be repeated.
  Function finish(ArrayList outputs);
  /// After finish(): whether something besides `outputs` holds a tensor that the stretch made, or
  /// has let go of one that it used. A call would do neither. An earlier gradient counts too, since
  /// it will soon be replaced.
  bool involves_state(ArrayList outputs);

 private:
  /// So that the tape holds nothing.
  void flush();
  void check_inputs_cover_accesses();

  graph::Draft draft_;
  Function function_;
};

}  // namespace anydnn::ops
