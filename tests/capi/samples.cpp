#include "capi/samples.h"

#include <cmath>
#include <map>
#include <numeric>
#include <sstream>

namespace capi_test {
namespace {

Handle leaf(const Ints& shape) {
  Handle x = constant(shape);
  ok(anydnn_tensor_set_requires_grad(x.get(), true));
  return x;
}

/// Arguments for the operations whose signatures alone do not say enough.
std::map<std::string, Arguments> special_samples() {
  const Argument none;
  const Ints one = {1}, two = {2}, zero = {0};
  const Handle x = leaf({2, 3}), y = leaf({2, 3}), image = leaf({2, 4, 5, 5});
  const Handle scale = leaf({4}), shift = leaf({4});
  const Handle index = integers({2, 0, 1, 0}, {2, 2}), labels = integers({2, 0}, {2});
  const Handle steps = leaf({3, 2, 2});
  return {
      {"adaptive_avg_pool", {image, two}},
      {"adaptive_max_pool", {image, two}},
      {"as_strided", {call("select", {x, 0, 1}), Ints{2, 2}, Ints{1, 1}, 3}},
      {"as_strided_scatter", {x, leaf({2}), two, Ints{3}, 1}},
      {"attention",
       {leaf({1, 2, 3, 16}), leaf({1, 1, 4, 16}), leaf({1, 1, 4, 16}), leaf({3, 4}), true, 0.25,
        none, 7}},
      {"avg_pool", {image, two, two, one, true, false}},
      {"batch_norm_inference", {image, scale, shift, constant({4}), constant({4}), 1e-5}},
      {"batch_norm_training", {image, scale, shift, constant({4}), constant({4}), 0.1, 1e-5}},
      {"biased_batch_norm_training",
       {image, scale, shift, constant({4}), constant({4}), 0.1, 1e-5}},
      {"cast", {x, ANYDNN_FLOAT16}},
      {"cat", {1, x, y}},
      {"channels_last", {image, ANYDNN_FLOAT32}},
      {"chunk", {x, 2, 1}},
      {"clamp", {x, y, 0.7}},
      {"conv", {image, leaf({4, 2, 3, 3}), shift, two, one, one, 2}},
      {"conv_transpose", {image, leaf({4, 4, 2, 2}), shift, two, zero, one, 1, one}},
      {"cross_entropy", {x, labels, 1, constant({3}), -100, 0.1}},
      {"diagonal", {x, 1, 0, 1}},
      {"dropout", {image, 0.5, 7}},
      {"embedding", {index, leaf({3, 2}), 1}},
      {"expand", {x, Ints{2, 2, 3}}},
      {"flatten", {image, 1, 2}},
      {"gather", {x, 1, index}},
      {"group_norm", {image, scale, shift, 2, 1e-5}},
      {"gru_cell", {leaf({2, 9}), leaf({2, 9}), x}},
      {"hardtanh", {x, 0.3, 0.7}},
      {"index_add", {x, 1, labels, leaf({2, 2})}},
      {"index_select", {x, 1, labels}},
      {"layer_norm", {x, Ints{3}, leaf({3}), leaf({3}), 1e-5}},
      {"linear", {x, leaf({4, 3}), shift}},
      {"lstm_cell", {leaf({2, 12}), x}},
      {"matmul", {x, leaf({2, 3, 4})}},
      {"max_pool", {image, two, one, zero, false, one}},
      {"nll_loss", {x, labels, 1, constant({3}), -100}},
      {"pad", {x, Ints{1, 2}, 1, 0}},
      {"permute", {x, Ints{1, 0}}},
      {"prelu", {call("sub", {constant({2, 4}), 0.5}), scale}},
      {"repeat", {x, Ints{2, 2}}},
      {"reshape", {x, Ints{3, -1}}},
      {"resize", {image, Ints{3, 7}, 2, false}},
      {"rms_norm", {x, Ints{3}, leaf({3}), 1e-5}},
      {"rnn",
       {steps, leaf({2, 2, 2}), none, 3, false, false, 0.5, 7, leaf({6, 2}), leaf({6, 2}),
        leaf({6}), none, leaf({6, 2}), leaf({6, 2}), none, leaf({6})}},
      {"rnn_layer",
       {steps, leaf({8, 2}), leaf({8, 2}), leaf({8}), leaf({8}), leaf({2, 2}), leaf({2, 2}), 2,
        true}},
      {"stacked_rnn_layer",
       {steps, leaf({8, 2}), leaf({8, 2}), leaf({8}), leaf({8}), leaf({2, 2}), leaf({2, 2}), 2,
        false, none}},
      {"scatter", {x, 1, index, y}},
      {"scatter_add", {x, 1, index, y}},
      {"slice", {x, 1, 0, 3, 2}},
      {"stack", {1, x, y}},
      {"transfer", {x, open_device("cpu")}},
      {"transpose", {x, 0, 1}},
      {"where", {call("gt", {x, 0.5}), x, y}},
      {"acosh", {call("add", {x, 1})}},
      {"ctc_loss",
       {steps, integers({1, 1}, {2, 1}), integers({3, 2}, {2}), integers({1, 0}, {2}), 0}},
      {"embedding_bag", {labels, leaf({3, 2}), integers({0, 1}, {2}), 0, leaf({2}), false, none}},
      {"fold", {leaf({1, 4, 4}), Ints{3, 3}, two, one, zero, one}},
      {"grid_sample", {image, leaf({2, 1, 3, 2}), 1, 0, false}},
      {"index", {x, none, labels}},
      {"index_put", {x, leaf({2, 2}), false, none, labels}},
      {"masked_scatter", {x, call("gt", {x, 0.5}), y}},
      {"masked_select", {x, call("gt", {x, 0.5})}},
      {"max_unpool", {leaf({1, 1, 2}), integers({2, 0}, {1, 1, 2}), Ints{3}}},
      {"interpolate", {image, 2, tensor({-0.3, 1.5, 3.25}, {3}), 2, -0.5, 1.5, true}},
      {"resample", {image, Ints{3, 7}, 2, false, true, false, none, 0.7, none}},
      {"scatter_reduce", {x, 1, index, leaf({2, 2}), 1, true}},
      {"unfold", {image, two, one, one, two}},
      {"fractional_max_pool", {image, two, Ints{3}, constant({2, 4, 2})}},
      {"sum_pool", {image, two, two, one, true, 3}},
      {"multi_margin_loss", {x, labels, 2, 1, none}},
      {"multilabel_margin_loss", {x, integers({2, -1, 0, 0, 1, -1}, {2, 3})}},
      {"zeta", {2.5, x}},
      // Those without a gradient.
      {"adagrad_step_", {x, y, none, 0.1, 0.1, leaf({2, 3}), constant({}), 0.1, 1e-5}},
      {"adamax_direction_", {x, y, leaf({2, 3}), 0.9, 0.9, constant({})}},
      {"adam_step_",
       {x, y, none, 0.1, 0.1, leaf({2, 3}), leaf({2, 3}), leaf({2, 3}), 0.9, 0.9, constant({}),
        constant({}), true}},
      {"arange", {0, 5, 2, ANYDNN_INT64, open_device()}},
      {"bincount", {labels, constant({2}), 4}},
      {"bitwise_and", {index, labels}},
      {"bitwise_not", {index}},
      {"bitwise_or", {index, labels}},
      {"bitwise_xor", {index, labels}},
      {"gcd", {index, labels}},
      {"index_put_", {x, leaf({2, 2}), true, none, labels}},
      {"mxnet_adagrad_step_", {x, y, none, 0.1, 0.1, 0.5, 0.1, leaf({2, 3}), 1e-5}},
      {"mxnet_adam_step_",
       {x, y, none, 0.1, 0.1, 0.5, 0.1, leaf({2, 3}), leaf({2, 3}), 0.9, 0.9, constant({}), 1e-5}},
      {"mxnet_sgd_step_", {x, y, none, 0.1, 0.1, 0.5, 0.1, leaf({2, 3}), 0.9, true}},
      {"nadam_direction_", {x, y, leaf({2, 3}), 0.9, 0.9, 1e-5, constant({})}},
      {"one_hot", {index, 3}},
      {"randint", {0, 5, two, ANYDNN_INT64, open_device(), 7}},
      {"repeat_interleave", {labels, none}},
      {"sgd_step_", {x, y, none, 0.1, 0.1, leaf({2, 3}), 0.9, 0.0, true, false}},
      {"shift_left", {index, labels}},
      {"shift_right", {index, labels}},
      {"wide_matmul", {x, constant({3, 4})}},
  };
}

Argument sample_of(std::string_view type) {
  if (type == "tensor" || type == "operand") return leaf({2, 3});
  if (type == "tensor?") return {};
  if (type == "ints") return Ints{1};
  if (type == "real") return 0.5;
  if (type == "device") return open_device();
  return type == "dtype" ? ANYDNN_FLOAT32 : 1;
}

}  // namespace

std::span<const anydnn_op* const> all_ops() {
  const anydnn_op* const* ops;
  size_t count;
  ok(anydnn_list_ops(&ops, &count));
  return {ops, count};
}

anydnn_op_info info_of(const anydnn_op* op) {
  anydnn_op_info info;
  ok(anydnn_op_describe(op, &info));
  return info;
}

Handle constant(const Ints& shape) {
  static int drawn = 0;
  Floats values(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  for (float& value : values) value = 0.1 + 0.8 * std::fmod(++drawn * 0.6180339887, 1);
  return tensor(values, shape);
}

Handle integers(const Floats& values, const Ints& shape) {
  return call("cast", {tensor(values, shape), ANYDNN_INT64});
}

std::vector<std::string> parameter_types(const anydnn_op* op) {
  std::vector<std::string> types;
  std::istringstream words(info_of(op).signature);
  for (std::string type, name; words >> type >> name && type != "->";) types.push_back(type);
  return types;
}

std::vector<Sample> samples() {
  std::map<std::string, Arguments> special = special_samples();
  std::vector<Sample> all;
  for (const anydnn_op* op : all_ops()) {
    Arguments& arguments = special[info_of(op).name];
    if (arguments.empty()) {
      for (const std::string& type : parameter_types(op)) arguments.push_back(sample_of(type));
    }
    all.push_back({op, arguments});
  }
  return all;
}

}  // namespace capi_test
