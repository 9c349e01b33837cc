// Convolution and pooling. Our operands have their channels last, and most of MIOpen's kernels want
// them first, so a recipe may copy its operands on the way in and out.
#include "libraries/rocm/miopen_api.h"
#include "libraries/sketch.h"

namespace anydnn::libraries::rocm {
namespace {

constexpr size_t kSolutionsPerLayout = 2;  // each may take many seconds to compile

/// The same memory, with the axes in MIOpen's order: N, C, and the last `rank` of D, H and W.
Operand in_miopen_order(Operand operand, int rank) {
  const Layout ours = Layout::contiguous(operand.layout.sizes);
  Layout& layout = operand.layout;
  layout.sizes = {ours.sizes[0], ours.sizes[4]};
  layout.strides = {ours.strides[0], ours.strides[4]};
  for (int axis = 4 - rank; axis < 4; ++axis) {
    layout.sizes.push_back(ours.sizes[axis]);
    layout.strides.push_back(ours.strides[axis]);
  }
  return operand;
}

Task copy(const Operand& target, const Operand& source) {
  Sketch sketch(target.layout.sizes);
  sketch.store(target, sketch.read(source));
  return sketch.finish();
}

/// A recipe whose operands are `inputs` and then `output`, or copies of them.
Recipe arrange(std::vector<Operand> inputs, const Operand& output, int rank, bool channels_first) {
  Recipe recipe;
  inputs.push_back(output);
  for (const Operand& each : inputs) {
    const Operand ours = in_miopen_order(each, rank);
    recipe.operands.push_back(channels_first ? recipe.scratch(ours.dtype, ours.layout.sizes)
                                             : ours);
    if (!channels_first) continue;
    if (&each == &inputs.back()) {
      recipe.after.push_back(copy(ours, recipe.operands.back()));
    } else {
      recipe.before.push_back(copy(recipe.operands.back(), ours));
    }
  }
  return recipe;
}

/// Whether y has the one size that MIOpen allows: every window that fits in the padded x.
bool has_plain_size(const Dims& x, const Dims& y, const Window::Triple& size,
                    const Window& window) {
  for (int i = 0; i < 3; ++i) {
    const int64_t reach = int64_t{size[i] - 1} * window.dilation[i] + 1;
    const int64_t room = x[i + 1] + 2 * int64_t{window.padding[i]} - reach;
    if (room < 0 || y[i + 1] != room / window.stride[i] + 1) return false;
  }
  return true;
}

struct Roles {
  const Operand &x, &w, &y;
};

Roles roles_in(const Node& node) {
  const Operand &first = node.inputs[0], &second = node.inputs[1], &result = node.outputs[0];
  switch (node.primitive.kind) {
    case PrimitiveKind::Conv: return {first, second, result};
    case PrimitiveKind::ConvInputGrad: return {result, second, first};
    default: return {second, result, first};
  }
}

}  // namespace

bool is_miopen_convolution(const Problem& problem) {
  const Node& node = *problem.task.anchor;
  const PrimitiveKind kind = node.primitive.kind;
  if (kind < PrimitiveKind::Conv || kind > PrimitiveKind::ConvWeightGrad) return false;
  const DType type = node.inputs[0].dtype;
  if (problem.bias || type == DType::Float64 || node.outputs[0].dtype != type) return false;
  const auto [x, w, y] = roles_in(node);
  Window::Triple size;
  std::copy_n(w.layout.sizes.begin() + 1, size.size(), size.begin());
  return has_plain_size(x.layout.sizes, y.layout.sizes, size, node.primitive.window);
}

std::vector<Recipe> convolve(Miopen miopen, const Problem& problem, std::string_view only) {
  const MiopenApi& api = miopen.api;
  const Node& node = *problem.task.anchor;
  const PrimitiveKind kind = node.primitive.kind;
  const ConvolutionApi calls = kind == PrimitiveKind::Conv            ? api.forward
                               : kind == PrimitiveKind::ConvInputGrad ? api.input_gradient
                                                                      : api.weight_gradient;
  const bool is_flat =
      roles_in(node).x.layout.sizes[1] == 1 && node.primitive.window.padding[0] == 0;
  const int rank = is_flat ? 2 : 3;
  const SharedDescriptor convolution = api.convolution(node.primitive.window, rank);
  std::vector<Operand> inputs = node.inputs;
  if (kind == PrimitiveKind::Conv) std::swap(inputs[0], inputs[1]);  // its weights come first

  std::vector<Recipe> recipes;
  for (const bool channels_first : {false, true}) {
    const Recipe arranged = arrange(inputs, node.outputs[0], rank, channels_first);
    const SharedDescriptor first = api.tensor(arranged.operands[0]),
                           second = api.tensor(arranged.operands[1]),
                           result = api.tensor(arranged.operands[2]);
    std::array<Solution, kSolutionsPerLayout> solutions = {};
    size_t count = 0;
    if (calls.find(miopen.session.loader_handle(), first.get(), second.get(), convolution.get(),
                   result.get(), solutions.size(), &count, solutions.data()) != 0) {
      continue;  // it has none for this layout
    }
    for (const Solution& solution : std::span(solutions).first(count)) {
      Recipe recipe = arranged;
      recipe.name =
          text("solution {}, channels {}", solution.id, channels_first ? "first" : "last");
      if (!only.empty() && only != recipe.name) continue;
      if (solution.workspace_bytes > workspace_limit(problem)) continue;
      recipe.operands.push_back(recipe.workspace(solution.workspace_bytes));
      auto work = [=, &api](Handle handle, Words words) {
        api.check(
            calls.run(handle, first.get(), as_pointer(words[0]), second.get(), as_pointer(words[1]),
                      convolution.get(), result.get(), as_pointer(words[2]),
                      solution.workspace_bytes > 0 ? as_pointer(words[3]) : nullptr,
                      solution.workspace_bytes, solution.id),
            "convolve");
      };
      if (miopen.session.rehearse(recipe, work)) recipes.push_back(std::move(recipe));
    }
  }
  return recipes;
}

// MIOpen's max pooling passes over NaN, so it can never agree with ours.
bool is_miopen_pooling(const Problem& problem) {
  const auto& [primitive, outputs, inputs] = *problem.task.anchor;
  const bool forward = primitive.kind == PrimitiveKind::AvgPool;
  if ((!forward && primitive.kind != PrimitiveKind::AvgPoolGrad) || primitive.adaptive)
    return false;
  const DType type = inputs[0].dtype;
  const Dims &x = (forward ? inputs : outputs)[0].layout.sizes,
             &y = (forward ? outputs : inputs)[0].layout.sizes;
  return (type == DType::Float32 || type == DType::Float16) && outputs[0].dtype == type &&
         x[1] == 1 && primitive.window.size[0] == 1 &&
         has_plain_size(x, y, primitive.window.size, primitive.window);
}

std::vector<Recipe> pool(Miopen miopen, const Problem& problem) {
  const MiopenApi& api = miopen.api;
  const Node& node = *problem.task.anchor;
  Recipe recipe = arrange(node.inputs, node.outputs[0], 2, true);
  recipe.name = "average pooling";
  const SharedDescriptor from = api.tensor(recipe.operands[0]), to = api.tensor(recipe.operands[1]);
  const SharedDescriptor pooling =
      api.average_pooling(node.primitive.window, node.primitive.count_padding);
  const bool forward = node.primitive.kind == PrimitiveKind::AvgPool;
  auto work = [=, &api](Handle handle, Words words) {
    void *source = as_pointer(words[0]), *target = as_pointer(words[1]);
    // The gradient also asks for y and x, and does not read them.
    api.check(forward
                  ? api.pool(handle, pooling.get(), &kOne, from.get(), source, &kZero, to.get(),
                             target, false, nullptr, 0)
                  : api.pool_gradient(handle, pooling.get(), &kOne, from.get(), source, from.get(),
                                      source, to.get(), target, &kZero, to.get(), target, nullptr),
              "pool");
  };
  if (!miopen.session.rehearse(recipe, work)) return {};
  return {recipe};
}

}  // namespace anydnn::libraries::rocm
