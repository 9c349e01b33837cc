#include "operators/operator.h"

#include <algorithm>
#include <unordered_map>

namespace anydnn_ort {
namespace {

/// A form of an operator that is newer than this may mean something else.
constexpr int kNewestOperatorSet = 27;

std::unordered_map<std::string_view, Operator>& table() {
  static auto& operators = *new std::unordered_map<std::string_view, Operator>;
  return operators;
}

bool is_half(const Tensor& x) {
  return x && (x.dtype() == ANYDNN_FLOAT16 || x.dtype() == ANYDNN_BFLOAT16);
}

std::string refusal_of(const Port& port, anydnn_device* device) {
  if (port.name.empty()) return "";
  if (port.dtype == ANYDNN_NO_DTYPE) return "anydnn has no " + port.foreign_type;
  if (!supports(device, port.dtype)) return "the device has no float64";
  return port.rank > ANYDNN_MAX_RANK ? "a tensor has more than 8 dimensions" : "";
}

}  // namespace

const Attribute* Node::find(std::string_view attribute) const {
  for (const Attribute& candidate : attributes) {
    if (candidate.name == attribute) return &candidate;
  }
  return nullptr;
}

int64_t Node::integer(std::string_view attribute, int64_t otherwise) const {
  return find(attribute) ? find(attribute)->ints.at(0) : otherwise;
}

bool Node::flag(std::string_view attribute, bool otherwise) const {
  return integer(attribute, otherwise) != 0;
}

double Node::real(std::string_view attribute, double otherwise) const {
  return find(attribute) ? find(attribute)->reals.at(0) : otherwise;
}

std::string_view Node::text(std::string_view attribute, std::string_view otherwise) const {
  return find(attribute) ? find(attribute)->texts.at(0) : otherwise;
}

Ints Node::ints(std::string_view attribute, const Ints& otherwise) const {
  return find(attribute) && !find(attribute)->ints.empty() ? find(attribute)->ints : otherwise;
}

const Tensor& Call::operator[](size_t i) const {
  static const Tensor& none = *new Tensor;
  return i < inputs.size() ? inputs[i] : none;
}

std::optional<Ints> Call::list(std::string_view attribute, size_t input) const {
  if ((*this)[input]) return inputs[input].ints();
  if (node.find(attribute)) return node.ints(attribute);
  return {};
}

anydnn_dtype Call::output_type() const {
  size_t first = 0;
  while (first + 1 < node.outputs.size() && !node.has_output(first)) ++first;
  return node.outputs.at(first).dtype;
}

anydnn_dtype Call::factor_type() const {
  const auto is_known = [](const Tensor& x) { return !x || x.is_constant(); };
  const bool narrows = float16 && !std::ranges::all_of(inputs, is_known);  // folding costs no time
  return narrows && output_type() == ANYDNN_FLOAT32 ? ANYDNN_FLOAT16 : output_type();
}

Family::Family(std::initializer_list<Operator> operators) {
  for (const Operator& one : operators) table().emplace(one.name, one);
}

const Operator* operator_for(const Node& node) {
  const auto found = table().find(node.type);
  return found != table().end() && node.domain.empty() ? &found->second : nullptr;
}

std::string refusal_of(const Node& node, anydnn_device* device) {
  const Operator* found = operator_for(node);
  if (!found) return "the operator is not implemented";
  if (node.version < found->since || node.version > kNewestOperatorSet) {
    return "its form of operator set " + std::to_string(node.version) + " is not implemented";
  }
  for (const auto* ports : {&node.inputs, &node.outputs}) {
    for (const Port& port : *ports) {
      std::string reason = refusal_of(port, device);
      if (!reason.empty()) return reason;
    }
  }
  if (found->traits & kFloatsOnly && !is_floating(node.inputs[0].dtype)) {
    return "integers are not implemented";
  }
  const char* reason = found->refusal ? found->refusal(node, device) : nullptr;
  return reason ? reason : "";
}

std::vector<Tensor> lower(const Node& node, std::vector<Tensor> inputs, bool float16) {
  const Operator& found = *operator_for(node);
  const bool keeps_half = found.traits & kKeepsHalf;
  for (Tensor& input : inputs) {
    if (!keeps_half && is_half(input)) input = cast(input, ANYDNN_FLOAT32);
  }
  Call call{node, std::move(inputs), float16};
  const Tensor first = found.lower(call);
  std::vector<Tensor> outputs = std::move(call.more_outputs);
  outputs.insert(outputs.begin(), first);
  outputs.resize(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.has_output(i)) continue;
    const anydnn_dtype declared = node.outputs[i].dtype;
    const bool stays_half =
        float16 && keeps_half && declared == ANYDNN_FLOAT32 && outputs[i].dtype() == ANYDNN_FLOAT16;
    if (!stays_half) outputs[i] = cast(outputs[i], declared);
  }
  return outputs;
}

Tensor operator+(const Argument& a, const Argument& b) { return run("add", {a, b}); }
Tensor operator-(const Argument& a, const Argument& b) { return run("sub", {a, b}); }
Tensor operator*(const Argument& a, const Argument& b) { return run("mul", {a, b}); }
Tensor operator/(const Argument& a, const Argument& b) { return run("div", {a, b}); }

Tensor where(const Tensor& condition, const Argument& if_true, const Argument& if_false) {
  return run("where", {condition, if_true, if_false});
}

Tensor cast(const Tensor& x, anydnn_dtype type) {
  return !x || x.dtype() == type ? x : run("cast", {x, type});
}

Tensor reshape(const Tensor& x, const Ints& shape) {
  return x.shape() == shape ? x : run("reshape", {x, shape});
}

Tensor permute(const Tensor& x, const Ints& order) { return run("permute", {x, order}); }

Tensor transpose(const Tensor& x, int first, int second) {
  return run("transpose", {x, first, second});
}

Tensor unsqueeze(const Tensor& x, int dim) { return run("unsqueeze", {x, dim}); }
Tensor select(const Tensor& x, int dim, int64_t index) { return run("select", {x, dim, index}); }

Tensor slice(const Tensor& x, int dim, int64_t start, int64_t end, int64_t step) {
  return run("slice", {x, dim, start, end, step});
}

Tensor take(const Tensor& x, int dim, const Tensor& index) {
  std::vector<Argument> arguments(dim + 2);
  arguments.front() = x;
  arguments.back() = index;
  return run("index", arguments);
}

Tensor cat(const std::vector<Tensor>& parts, int dim) {
  if (parts.size() == 1) return parts[0];
  std::vector<Argument> arguments = {dim};
  arguments.insert(arguments.end(), parts.begin(), parts.end());
  return run("cat", arguments);
}

Tensor full(const Ints& shape, const Argument& value, anydnn_dtype type) {
  return run("full", {shape, value, type, host()});
}

Tensor counting(int64_t count, anydnn_dtype type) {
  return run("arange", {0, count, 1, type, host()});
}

Tensor along(const Tensor& vector, int dim, int rank) {
  Ints shape(rank, 1);
  shape.at(dim) = vector.numel();
  return reshape(vector, shape);
}

Tensor pad(Tensor x, const Ints& before, const Ints& after, const Argument& value) {
  constexpr int kMostAtOnce = 4;  // the library pads only the last dimensions
  const int count = static_cast<int>(before.size());
  Ints amounts;
  for (int back = 1; back <= count; ++back) {
    const Ints pair = {before[count - back], after[count - back]};
    if (back <= kMostAtOnce) {
      amounts = joined(amounts, pair);
    } else if (pair != Ints{0, 0}) {
      x = transpose(run("pad", {transpose(x, -back), pair, 0, value}), -back);
    }
  }
  return amounts == Ints(amounts.size()) ? x : run("pad", {x, amounts, 0, value});
}

Argument number(const Tensor& x) {
  if (is_floating(x.dtype())) return x.real();
  return x.dtype() == ANYDNN_BOOL ? Argument(x.integer() != 0) : Argument(x.integer());
}

Ints range(int64_t first, int64_t end) {
  Ints values;
  for (int64_t value = first; value < end; ++value) values.push_back(value);
  return values;
}

Ints part(const Ints& values, size_t first, size_t end) {
  end = std::min(end, values.size());
  return {values.begin() + std::min(first, end), values.begin() + end};
}

Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void expect_rank(const Tensor& x, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return;
  fail("expected " + std::to_string(least) + (most > least ? " to " + std::to_string(most) : "") +
       " dimensions, got the shape " + text(x.shape()));
}

void expect_count(const Ints& values, size_t count, const char* name) {
  if (values.size() == count) return;
  fail("'" + std::string(name) + "' must hold " + std::to_string(count) + " values, got " +
       text(values));
}

}  // namespace anydnn_ort
