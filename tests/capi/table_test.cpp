// Every operation of the table, and its backward without autograd.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>

#include "capi/support.h"

namespace capi_test {
namespace {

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

/// Distinct values in (0.1, 0.9), where every function is defined.
Handle constant(const Ints& shape) {
  static int drawn = 0;
  Floats values(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  for (float& value : values) value = 0.1 + 0.8 * std::fmod(++drawn * 0.6180339887, 1);
  return tensor(values, shape);
}

Handle leaf(const Ints& shape) {
  Handle x = constant(shape);
  ok(anydnn_tensor_set_requires_grad(x.get(), true));
  return x;
}

Handle integers(const Floats& values, const Ints& shape) {
  return call("cast", {tensor(values, shape), ANYDNN_INT64});
}

/// Arguments for the operations whose signatures alone do not say enough.
std::map<std::string, Arguments> samples() {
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
  };
}

Arguments from_signature(std::string_view signature) {
  Arguments arguments;
  std::istringstream words{std::string(signature)};
  for (std::string type, name; words >> type >> name && type != "->";) {
    if (type == "tensor" || type == "operand") {
      arguments.emplace_back(leaf({2, 3}));
    } else if (type == "ints") {
      arguments.emplace_back(Ints{1});
    } else {
      arguments.push_back(type == "real" ? Argument(0.5) : Argument(1));
    }
  }
  return arguments;
}

Handle detached(const Handle& x) {
  anydnn_tensor* result;
  ok(anydnn_tensor_detach(x.get(), &result));
  return own(result);
}

/// Asks for one gradient, with NaN in place of whatever the backward says that it does not read.
Handle gradient_without_autograd(const anydnn_op* op, Arguments arguments, size_t which,
                                 const std::vector<Handle>& seeds) {
  for (Argument& argument : arguments) {
    if (argument.tensor) argument = detached(argument.tensor);
  }
  std::vector<Handle> outputs = call_all(op, arguments);
  bool needed[32] = {}, arguments_read[32], outputs_read[8];
  needed[which] = true;
  ok(anydnn_backward_reads(op, needed, arguments.size(), arguments_read, outputs_read,
                           outputs.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Handle& x = arguments[i].tensor;
    if (x && !arguments_read[i] && describe(x).dtype == ANYDNN_FLOAT32) {
      arguments[i] = call("full_like", {x, std::nan("")});
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(!outputs[i] || !describe(outputs[i]).requires_grad);
    if (!outputs_read[i]) outputs[i] = nullptr;
  }
  return backward(op, arguments, std::vector<bool>(needed, needed + 32), outputs, seeds)[which];
}

void expect_same_gradients(const anydnn_op* op, const Arguments& arguments) {
  std::vector<Handle> seeds, roots, root_seeds;
  for (const Handle& output : call_all(op, arguments)) {
    Handle& seed = seeds.emplace_back();
    if (!output || !describe(output).requires_grad) continue;
    seed = call("transfer", {constant(shape_of(output)), describe(output).device});
    roots.push_back(output);
    root_seeds.push_back(seed);
  }
  ASSERT_FALSE(roots.empty());
  for (size_t i = 0; i < arguments.size(); ++i) {
    anydnn_tensor *input = arguments[i].tensor.get(), *found;
    if (!input || !describe(arguments[i].tensor).requires_grad) continue;
    ok(anydnn_gradients(pointers_of(roots).data(), pointers_of(root_seeds).data(), roots.size(),
                        &input, 1, true, &found));
    const Floats expected = read(own(found));
    const Handle gradient = gradient_without_autograd(op, arguments, i, seeds);
    ASSERT_EQ(shape_of(gradient), shape_of(arguments[i].tensor)) << "argument " << i;
    const Floats actual = read(gradient);
    for (size_t j = 0; j < actual.size(); ++j) {
      // The same formulas, which may fuse and so round differently.
      ASSERT_NEAR(actual[j], expected[j], 1e-5 * (1 + std::abs(expected[j]))) << "argument " << i;
    }
  }
}

TEST(Table, IsSortedAndFindsEachOperationByName) {
  std::string previous;
  ASSERT_GT(all_ops().size(), 150);
  for (const anydnn_op* op : all_ops()) {
    EXPECT_LT(previous, info_of(op).name);
    previous = info_of(op).name;
    EXPECT_EQ(find(info_of(op).name), op);
  }
}

TEST(Table, EveryBackwardAgreesWithAutograd) {
  const std::map<std::string, Arguments> special = samples();
  for (const auto& [name, arguments] : special)
    EXPECT_TRUE(info_of(find(name.c_str())).has_gradient);
  for (const anydnn_op* op : all_ops()) {
    const anydnn_op_info info = info_of(op);
    if (!info.has_gradient) continue;
    SCOPED_TRACE(info.name);
    try {
      expect_same_gradients(
          op, special.contains(info.name) ? special.at(info.name) : from_signature(info.signature));
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

/// Whatever stands in any one place, a call either works or is refused as the caller's mistake.
TEST(Table, EveryOperationSurvivesWrongArguments) {
  const std::map<std::string, Arguments> special = samples();
  const Arguments wrong = {Argument(),
                           -7,
                           0,
                           1 << 30,
                           INT64_MAX,
                           INT64_MIN,
                           Ints{INT64_MIN},
                           Ints{INT64_MAX, INT64_MAX},
                           constant({1}),
                           constant({0, 4, 5, 5}),
                           constant({2, 0, 5, 5}),
                           std::nan(""),
                           Ints{},
                           Ints{-3, INT64_MAX},
                           Ints{0},
                           constant({}),
                           constant({0}),
                           constant({2, 0}),
                           constant({1, 1, 1, 1, 1, 1, 1, 2}),
                           integers({0, 1}, {2}),
                           open_device()};
  for (const anydnn_op* op : all_ops()) {
    const anydnn_op_info info = info_of(op);
    const Arguments sample =
        special.contains(info.name) ? special.at(info.name) : from_signature(info.signature);
    for (size_t i = 0; i < sample.size() * wrong.size(); ++i) {
      Arguments arguments = sample;
      arguments[i / wrong.size()] = wrong[i % wrong.size()];
      anydnn_tensor* output = nullptr;
      const anydnn_status status =
          anydnn_call(op, values_of(arguments).data(), arguments.size(), &output, 1, nullptr);
      if (const Handle y = own(output); y && describe(y).requires_grad) {
        // The gradients are dropped, so nothing is computed.
        for (const Argument& argument : arguments) {
          anydnn_tensor *input = argument.tensor.get(), *found = nullptr;
          if (!input || !describe(argument.tensor).requires_grad) continue;
          EXPECT_NE(anydnn_gradients(&output, &output, 1, &input, 1, true, &found),
                    ANYDNN_INTERNAL_ERROR)
              << anydnn_last_error();
          EXPECT_TRUE(!found || shape_of(own(found)) == shape_of(argument.tensor)) << info.name;
        }
      }
      EXPECT_NE(status, ANYDNN_INTERNAL_ERROR) << anydnn_last_error();
      EXPECT_TRUE(status == ANYDNN_OK ||
                  std::string_view(anydnn_last_error()).find(info.name) != std::string::npos)
          << anydnn_last_error();
    }
    EXPECT_NE(anydnn_device_synchronize(open_device()), ANYDNN_INTERNAL_ERROR)
        << info.name << ": " << anydnn_last_error();
  }
}

TEST(Table, BackwardRefusesTensorsThatDoNotBelongToTheCall) {
  const Handle x = constant({2, 3}), other = constant({3, 2});
  const auto refusal = [&](const char* name, const Handle& output,
                           const Handle& gradient) -> std::string {
    try {
      backward(find(name), {x}, {true}, {output}, {gradient});
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(refusal("exp", x, x), "");
  EXPECT_EQ(refusal("exp", nullptr, x), "anydnn_backward: exp: its backward needs output 0");
  EXPECT_NE(refusal("exp", other, x).find("output 0 should be [2, 3]"), std::string::npos);
  EXPECT_NE(refusal("exp", x, other).find("gradient of output 0"), std::string::npos);
  EXPECT_EQ(refusal("isnan", x, x), "anydnn_backward: isnan: it has no gradient");
}

TEST(Table, BackwardLeavesRunningStatisticsAlone) {
  const Handle x = tensor({1, 3}, {2, 1}), mean = tensor({0}, {1});
  const Arguments arguments = {x, Argument(), Argument(), mean, Argument(), 0.5, 1e-5};
  const anydnn_op* op = find("batch_norm_training");
  backward(op, arguments, {true}, call_all(op, arguments), {x, nullptr, nullptr});
  EXPECT_EQ(read(mean), Floats{1});
}

TEST(Table, BackwardUnderAutocastGivesTheArgumentsTypes) {
  const Arguments arguments = {tensor({1, 2}, {1, 2}), tensor({3, 4}, {2, 1})};
  ok(anydnn_set_autocast(ANYDNN_BFLOAT16));
  const Handle y = call("matmul", arguments);
  const std::vector<Handle> gradients = backward(find("matmul"), arguments, {true, true}, {}, {y});
  EXPECT_EQ(anydnn_autocast(), ANYDNN_BFLOAT16);
  ok(anydnn_set_autocast(ANYDNN_NO_DTYPE));
  EXPECT_EQ(describe(y).dtype, ANYDNN_BFLOAT16);
  EXPECT_EQ(describe(gradients[0]).dtype, ANYDNN_FLOAT32);
  EXPECT_EQ(read(gradients[0]), (Floats{33, 44}));
  EXPECT_EQ(read(gradients[1]), (Floats{11, 22}));
}

}  // namespace
}  // namespace capi_test
