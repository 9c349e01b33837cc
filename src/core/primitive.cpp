#include "core/primitive.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <string>

namespace anydnn {
namespace {

static_assert(std::has_unique_object_representations_v<Primitive>);

struct Labels {
  std::mutex mutex;
  std::deque<std::string> names{"index", "index"};  // no label, and kInRange
};

Labels& labels() {
  static auto* instance = new Labels;
  return *instance;
}

}  // namespace

std::string_view name_of(PrimitiveKind kind) {
  constexpr std::string_view kNames[] = {"map",
                                         "reduce",
                                         "gather",
                                         "scatter",
                                         "scatter_add",
                                         "picked_scatter_add",
                                         "scan",
                                         "sort",
                                         "matmul",
                                         "conv",
                                         "conv_input_grad",
                                         "conv_weight_grad",
                                         "max_pool",
                                         "max_pool_grad",
                                         "avg_pool",
                                         "avg_pool_grad",
                                         "attention",
                                         "attention_grad"};
  static_assert(std::size(kNames) == static_cast<int>(PrimitiveKind::AttentionGrad) + 1);
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(MapOp op) {
  constexpr std::string_view kNames[] = {
      "copy", "neg",   "abs",  "floor",   "ceil",   "round", "trunc", "sqrt",    "rsqrt",
      "exp",  "expm1", "log",  "log1p",   "sin",    "cos",   "tanh",  "sigmoid", "silu",
      "erf",  "not",   "add",  "sub",     "mul",    "div",   "fmod",  "pow",     "min",
      "max",  "atan2", "and",  "or",      "xor",    "shl",   "shr",   "eq",      "ne",
      "lt",   "le",    "bits", "uniform", "normal", "where"};
  static_assert(std::size(kNames) == static_cast<int>(MapOp::Where) + 1);
  return kNames[static_cast<int>(op)];
}

std::string_view name_of(ReduceOp op) {
  constexpr std::string_view kNames[] = {"sum", "prod", "amin", "amax", "argmin", "argmax", "var"};
  return kNames[static_cast<int>(op)];
}

uint16_t label_for(std::string_view name) {
  auto& [mutex, names] = labels();
  std::scoped_lock lock(mutex);
  auto label = static_cast<uint16_t>(std::find(names.begin(), names.end(), name) - names.begin());
  if (label == names.size()) names.emplace_back(name);
  return label;
}

std::string_view label_name(uint16_t label) {
  auto& [mutex, names] = labels();
  std::scoped_lock lock(mutex);
  return names.at(label);
}

}  // namespace anydnn
