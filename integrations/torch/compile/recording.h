// A compiled graph, for one set of input layouts, as two recorded functions of the library.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include "device/storage.h"
#include "repeated.h"

namespace anydnn_torch {

using Tensors = std::vector<at::Tensor>;

struct Recording {
  /// How to make one of the graph's outputs.
  struct Output {
    c10::IValue constant;  // if it is no tensor
    int input = -1;        // if it is an input, or a view of one
    int storage = -1;      // or else which of the new storages it lies in
    bool is_view = false;  // of that input or storage
    Dims shape, strides;
    int64_t offset = 0;
    bool requires_grad = false;
  };

  c10::DeviceIndex device = 0;
  size_t input_count = 0, key_count = 0;

  /// From the inputs to the new storages, and then to what autograd saved.
  Function forward;
  std::vector<Dims> storage_strides;  // as PyTorch sees them
  size_t saved_count = 0;
  std::vector<Output> outputs;
  std::vector<int> written_inputs, inputs_with_new_version;

  /// From the inputs, what was saved and the outputs' gradients to the inputs' gradients. Null if
  /// no output requires one.
  Function backward;
  std::vector<bool> backward_uses;  // for each of its inputs
  Arrays seed_models;
  std::vector<int> differentiable_inputs;
  std::vector<Dims> gradient_strides;
};

/// Runs it on tensors like those that it was recorded for, whose arrays are `arrays`. Nothing, if
/// it writes to an input that shares its storage with another.
std::optional<std::vector<c10::IValue>> run(const std::shared_ptr<const Recording>& shared,
                                            const Tensors& inputs, Arrays arrays);

/// Takes down what the graph does to stand-ins for its inputs, and computes nothing.
class Recorder {
 public:
  Recorder(const Tensors& inputs, const Arrays& arrays);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  const Tensors& stand_ins() const { return stand_ins_; }
  /// Throws if the graph does something that a recording could not repeat.
  std::shared_ptr<const Recording> finish(c10::ArrayRef<c10::IValue> outputs);

 private:
  void note_writes();
  void note_output(const c10::IValue& value);
  void record_backward(const Arrays& saved, Ints keys);

  Recording recording_;
  Tensors stand_ins_;
  Arrays arrays_;  // the stand-ins' at the start
  std::vector<uint32_t> versions_;
  at::Generator generator_;
  uint64_t first_key_offset_;
  Tensors storage_owners_;  // the first output in each new storage
  Arrays storages_;
  Tensors roots_;  // the outputs that require gradients
};

/// Takes no memory until it is written.
Array blank_like(const Array& array);
/// The device's next random keys.
std::vector<int64_t> draw_keys(c10::DeviceIndex device, size_t count);

}  // namespace anydnn_torch
