#pragma once

#include <bitset>
#include <unordered_map>

#include "tensor/tensor.h"

namespace anydnn_ort {

/// A set of a partition's inputs. The last bit also stands for all later ones.
using Inputs = std::bitset<64>;
inline size_t bit_of_input(size_t number) { return number < 63 ? number : 63; }

/// The constants that are alive, by how they were made. Whatever the input shapes, a weight is thus
/// rearranged and uploaded once.
using Constants = std::unordered_map<std::string, std::weak_ptr<Tensor::State>>;

/// One pass over a partition's nodes. While it lives, it serves this thread's run() and literal().
/// A second pass with the same shapes finds every constant made, so it touches only the device.
class Evaluation {
 public:
  Evaluation(anydnn_device* device, Constants& constants);
  Evaluation(const Evaluation&) = delete;
  ~Evaluation();
  static Evaluation& current();

  static Tensor variable(Handle tensor, Inputs sources);
  /// Uploads a constant, the first time.
  const Handle& handle_of(const Tensor& x);
  std::vector<Tensor> run(const char* operation, std::span<const Argument> arguments, int count);
  Tensor literal(const void* data, const Ints& shape, anydnn_dtype type);
  void read(const Tensor& x, anydnn_dtype type, void* data);

  /// The constants that it used. They last as long as somebody holds them.
  std::vector<Tensor> used;
  /// The inputs behind the variables that it read.
  Inputs inputs_read;
  /// Whether the device may yet report an index that is out of range.
  bool may_fault = false;

 private:
  Tensor recall(const std::string& key);
  Tensor remember(const std::string& key, const Tensor& constant);
  Tensor fold(const char* operation, std::span<const Argument> arguments, int output);

  anydnn_device* device_;
  Constants& constants_;
  /// The thread's setting, which is not meant for the model.
  anydnn_dtype autocast_ = anydnn_autocast();
  /// Large constants whose copies on the host are let go at the end.
  std::vector<Tensor> bulky_;
};

}  // namespace anydnn_ort
