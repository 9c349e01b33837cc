// Convolution and pooling. Our operands have their channels last, and most of MIOpen's kernels want
// them first, so a recipe may copy its operands on the way in and out.
#include "libraries/convolution.h"
#include "libraries/rocm/miopen_api.h"
#include "libraries/sketch.h"

namespace anydnn::libraries::rocm {
namespace {

constexpr size_t kSolutionsPerLayout = 2;  // each may take many seconds to compile

/// A pooling's operand of depth 1, with the axes in MIOpen's order.
Operand as_images(Operand operand) {
  const auto [sizes, strides, offset] = Layout::contiguous(operand.layout.sizes);
  operand.layout.sizes = {sizes[0], sizes[4], sizes[2], sizes[3]};
  operand.layout.strides = {strides[0], strides[4], strides[2], strides[3]};
  return operand;
}

Task copy(const Operand& target, const Operand& source) {
  Sketch sketch(target.layout.sizes);
  sketch.store(target, sketch.read(source));
  return sketch.finish();
}

/// A recipe on `operands`, of which the last is the result, or on copies of them.
Recipe arrange(const std::vector<Operand>& operands, bool channels_first) {
  if (!channels_first) return {.operands = operands};
  Recipe recipe;
  for (const Operand& ours : operands) {
    const Operand theirs = recipe.scratch(ours.dtype, ours.layout.sizes);
    recipe.operands.push_back(theirs);
    if (&ours == &operands.back()) {
      recipe.after.push_back(copy(ours, theirs));
    } else {
      recipe.before.push_back(copy(theirs, ours));
    }
  }
  return recipe;
}

/// Whether y has the one size that MIOpen allows: every window that fits in the padded x.
/// The three have as many spatial axes, which come last.
bool has_plain_size(const Operand& x, const Operand& y, const Dims& size, const Window& window) {
  const int rank = x.layout.rank() - 2;
  for (int from_end = 1; from_end <= rank; ++from_end) {
    auto of = [&](const auto& numbers) { return int64_t{*(numbers.end() - from_end)}; };
    const int64_t reach = (of(size) - 1) * of(window.dilation) + 1;
    const int64_t room = of(x.layout.sizes) + 2 * of(window.padding) - reach;
    if (room < 0 || of(y.layout.sizes) != room / of(window.stride) + 1) return false;
  }
  return true;
}

}  // namespace

bool is_miopen_convolution(const Problem& problem) {
  const Node& node = *problem.task.anchor;
  if (!is_convolution(node.primitive.kind) || problem.bias) return false;
  const DType type = node.inputs[0].dtype;
  const Convolution shape(node);
  return type != DType::Float64 && node.outputs[0].dtype == type &&
         has_plain_size(shape.x, shape.y, shape.w.layout.sizes, node.primitive.window);
}

std::vector<Recipe> convolve(Miopen miopen, const Problem& problem, std::string_view only) {
  const MiopenApi& api = miopen.api;
  const Node& node = *problem.task.anchor;
  const Convolution shape(node);
  const SharedDescriptor convolution = api.convolution(node.primitive.window, shape.stride.size());
  ConvolutionApi calls = api.forward;
  std::vector<Operand> operands = {shape.w, shape.x, shape.y};
  if (node.primitive.kind == PrimitiveKind::ConvInputGrad) {
    calls = api.input_gradient;
    operands = {shape.y, shape.w, shape.x};
  } else if (node.primitive.kind == PrimitiveKind::ConvWeightGrad) {
    calls = api.weight_gradient;
    operands = {shape.y, shape.x, shape.w};
  }

  std::vector<Recipe> recipes;
  for (const bool channels_first : {false, true}) {
    const Recipe arranged = arrange(operands, channels_first);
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
  const Operand &x = (forward ? inputs : outputs)[0], &y = (forward ? outputs : inputs)[0];
  const Window& window = primitive.window;
  return (type == DType::Float32 || type == DType::Float16) && outputs[0].dtype == type &&
         x.layout.sizes[1] == 1 && window.size[0] == 1 &&
         has_plain_size(as_images(x), as_images(y), {window.size[1], window.size[2]}, window);
}

std::vector<Recipe> pool(Miopen miopen, const Problem& problem) {
  const MiopenApi& api = miopen.api;
  const Node& node = *problem.task.anchor;
  Recipe recipe = arrange({as_images(node.inputs[0]), as_images(node.outputs[0])}, true);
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
