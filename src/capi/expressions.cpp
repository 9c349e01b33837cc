// Expressions that the caller builds. One runs as its steps' own operations, and drops each
// intermediate after its last use, which is all that fusion needs.
#include <algorithm>
#include <memory>

#include "capi/arguments.h"

using namespace anydnn;
using namespace anydnn::capi;

namespace {

constexpr size_t kMostNodes = 1 << 16;

class Expression {
 public:
  Expression(size_t input_count, std::span<const anydnn_step> steps,
             std::span<const size_t> outputs)
      : input_count_(input_count) {
    require(input_count > 0 && !outputs.empty(), "an expression needs an input and an output");
    if (std::max({input_count, steps.size(), outputs.size()}) > kMostNodes) {
      fail(ErrorKind::Unsupported, "an expression can have at most {} inputs, steps and outputs",
           kMostNodes);
    }
    last_use_.resize(input_count);
    for (const anydnn_step& step : steps) add(step);
    for (size_t node : outputs) {
      require(node < last_use_.size(), "the output {} is not one of the {} nodes", node,
              last_use_.size());
      last_use_[node] = steps.size();
      outputs_.push_back(node);
    }
    for (size_t i = 0; i < input_count; ++i) signature_ += text("{}operand x{}", i ? ", " : "", i);
    for (size_t i = 0; i < outputs.size(); ++i) signature_ += text("{} y{}", i ? "," : " ->", i);
  }

  const std::string& signature() const { return signature_; }

  std::vector<Tensor> run(const ops::Arguments& call) const {
    std::vector<Tensor> results(last_use_.size());
    std::vector<ops::Value> values;
    const auto tensor_at = [&](size_t node) -> const Tensor& {
      return node < input_count_ ? call.tensor(node) : results[node];
    };
    for (size_t i = 0; i < steps_.size(); ++i) {
      values.clear();
      for (const auto& [node, constant] : steps_[i].arguments) {
        if (!node) {
          values.push_back(constant);
        } else if (*node < input_count_ && call.term(*node).array == nullptr) {
          values.emplace_back(call.number(*node));
        } else {
          values.emplace_back(tensor_at(*node));
        }
      }
      results[input_count_ + i] = steps_[i].operation->run(values);
      for (const auto& [node, constant] : steps_[i].arguments) {
        if (node && last_use_[*node] == i) results[*node] = {};
      }
    }
    std::vector<Tensor> outputs;
    outputs.reserve(outputs_.size());
    for (size_t node : outputs_) outputs.push_back(tensor_at(node));
    return outputs;
  }

 private:
  struct Argument {
    std::optional<size_t> node;
    ops::Value constant;
  };
  struct Step {
    const ops::Operation* operation;
    std::vector<Argument> arguments;
  };

  void add(const anydnn_step& given) {
    Step step{&operation_of(given.op)};
    require(step.operation->definition().is_elementwise, "step {}: {} is not elementwise",
            steps_.size(), step.operation->definition().name);
    step.operation->check_count(given.argument_count);
    for (const anydnn_value& value : checked(given.arguments, given.argument_count, "arguments")) {
      if (value.kind != ANYDNN_VALUE_NODE) {
        step.arguments.push_back({std::nullopt, constant_of(value)});
        continue;
      }
      require(value.integer >= 0 && value.integer < last_use_.size(),
              "step {}: node {} is neither an input nor an earlier step", steps_.size(),
              value.integer);
      last_use_[value.integer] = steps_.size();
      step.arguments.push_back({value.integer});
    }
    last_use_.push_back(steps_.size());
    steps_.push_back(std::move(step));
  }

  size_t input_count_;
  std::vector<Step> steps_;
  std::vector<size_t> last_use_;  // by node: the last step that reads it
  std::vector<size_t> outputs_;
  std::string signature_;
};

}  // namespace

anydnn_status anydnn_expression_create(size_t input_count, const anydnn_step* steps,
                                       size_t step_count, const size_t* outputs,
                                       size_t output_count, const anydnn_op** expression) {
  return guarded(__func__, [&] {
    const anydnn_op*& place = checked(expression, "expression");
    const auto program =
        std::make_shared<const Expression>(input_count, checked(steps, step_count, "steps"),
                                           checked(outputs, output_count, "outputs"));
    place = handle_for(new ops::Operation({
        .name = "expression",
        .signature = program->signature(),
        .is_listed = false,
        .compose = [program](const ops::Arguments& call) { return program->run(call); },
    }));
  });
}

void anydnn_expression_release(const anydnn_op* expression) {
  const auto* operation = reinterpret_cast<const ops::Operation*>(expression);
  if (operation != nullptr && !operation->definition().is_listed) delete operation;
}
