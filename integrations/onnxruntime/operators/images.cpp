// Operators that sample an image at computed places.
#include <algorithm>
#include <cmath>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

constexpr int64_t kLargestSize = 1 << 24;  // float32 holds every position up to here

/// How one dimension is resized. Scales and places are float32, as in ONNX Runtime's own provider,
/// so that a place halfway between two elements falls on the same side.
struct Stretch {
  int dim;
  int64_t from, to;
  float scale;

  /// Where a new element lies among the old ones.
  float place(std::string_view mode, int64_t position) const {
    const auto x = static_cast<float>(position);
    if (mode == "asymmetric") return x / scale;
    if (mode == "tf_half_pixel_for_nn") return (x + 0.5f) / scale;
    if (mode == "align_corners") return to == 1 ? 0 : x * (from - 1) / (to - 1);
    if (mode == "pytorch_half_pixel" && to == 1) return 0;
    if (mode != "half_pixel_symmetric") return (x + 0.5f) / scale - 0.5f;
    const float margin = from * 0.5f * (1 - to / (scale * from));
    return static_cast<float>(margin + (x + 0.5) / scale - 0.5);
  }
};

bool is_given(const Tensor& x) { return x && x.numel() > 0; }

std::vector<double> scales_of(const Call& call) {
  if (const Attribute* scales = call.node.find("scales")) {
    return {scales->reals.begin(), scales->reals.end()};
  }
  const Tensor& scales = call[call.node.version < 11 ? 1 : 2];
  return is_given(scales) ? scales.reals() : std::vector<double>();
}

std::vector<Stretch> stretches_of(const Call& call) {
  const Tensor& x = call[0];
  const Ints axes = call.node.ints("axes", range(0, x.rank()));
  const std::vector<double> scales = scales_of(call);
  if (scales.size() != axes.size()) {
    expect_count(is_given(call[3]) ? call[3].ints() : Ints(), axes.size(), "scales' or 'sizes");
  }
  const std::string_view policy = call.node.text("keep_aspect_ratio_policy", "stretch");
  std::vector<Stretch> stretches;
  float common = policy == "not_larger" ? INFINITY : 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = x.size(axes[i]);
    const float scale = scales.size() == axes.size()
                            ? static_cast<float>(scales[i])
                            : (from ? static_cast<float>(call[3].ints()[i]) / from : 1);
    if (!(scale >= 0 && scale * from <= kLargestSize)) {
      fail("cannot scale the shape " + text(x.shape()) + " by " + std::to_string(scale));
    }
    const int64_t to = is_given(call[3]) ? call[3].ints().at(i) : std::floor(scale * from);
    stretches.push_back({x.axis(axes[i]), from, to, scale});
    common = policy == "not_larger" ? std::min(common, scale) : std::max(common, scale);
  }
  if (policy != "stretch" && is_given(call[3])) {
    for (Stretch& one : stretches)
      one = {one.dim, one.from, std::llround(common * one.from), common};
  }
  std::erase_if(stretches, [](const Stretch& one) { return one.scale == 1; });
  return stretches;
}

int64_t nearest(std::string_view rounding, float place) {
  if (rounding == "floor") return std::floor(place);
  if (rounding == "ceil") return std::ceil(place);
  const float below = std::floor(place), rest = place - below;
  const bool is_tie = std::abs(rest - 0.5f) <= 1e-6f;  // but for the rounding of the scale
  return static_cast<int64_t>(below) + (is_tie ? rounding == "round_prefer_ceil" : rest > 0.5f);
}

/// Each pixel of [N, C, H, W] as a block of equal ones, in one copy that keeps channels last.
Tensor enlarged(const Tensor& x, int64_t down, int64_t across) {
  const int64_t n = x.size(0), c = x.size(1), h = x.size(2), w = x.size(3);
  const Tensor pixels = unsqueeze(unsqueeze(permute(x, {0, 2, 3, 1}), 3), 2);
  const Tensor blocks = run("expand", {pixels, Ints{n, h, down, w, across, c}});
  return permute(reshape(blocks, {n, h * down, w * across, c}), {0, 3, 1, 2});
}

Tensor resize_nearest(const Call& call, std::string_view coordinates) {
  Tensor x = call[0];
  const std::vector<Stretch> stretches = stretches_of(call);
  std::vector<Ints> sources;
  Ints factors(x.rank(), 1);
  bool only_repeats = x.rank() == 4;
  for (const Stretch& stretch : stretches) {
    const std::string_view rounding = call.node.version >= 11
                                          ? call.node.text("nearest_mode", "round_prefer_floor")
                                          : (stretch.scale < 1 ? "ceil" : "floor");
    const int64_t factor = factors[stretch.dim] = stretch.to / std::max<int64_t>(stretch.from, 1);
    only_repeats &= stretch.dim >= 2 && factor > 0 && factor * stretch.from == stretch.to;
    Ints& own = sources.emplace_back();
    for (int64_t i = 0; i < stretch.to; ++i) {
      const int64_t source = nearest(rounding, stretch.place(coordinates, i));
      own.push_back(std::max<int64_t>(std::min(source, stretch.from - 1), 0));
      only_repeats = only_repeats && own.back() == i / factor;
    }
  }
  if (only_repeats) return enlarged(x, factors[2], factors[3]);
  for (size_t i = 0; i < stretches.size(); ++i) {
    x = run("index_select", {x, stretches[i].dim, literal(sources[i])});
  }
  return x;
}

Tensor resize(Call& call) {
  const Node& node = call.node;
  const std::string_view mode = node.text("mode", "nearest");
  const std::string_view coordinates =
      node.version < 11 ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel");
  if (mode == "nearest") return resize_nearest(call, coordinates);
  Tensor x = call[0].dtype() == ANYDNN_FLOAT64 ? call[0] : cast(call[0], ANYDNN_FLOAT32);
  for (const Stretch& stretch : stretches_of(call)) {
    std::vector<float> places(stretch.to);
    for (int64_t i = 0; i < stretch.to; ++i) places[i] = stretch.place(coordinates, i);
    const bool widens = node.flag("antialias") && stretch.scale < 1 && stretch.to > 0;
    x = run("interpolate", {x, stretch.dim, literal(places.data(), {stretch.to}, ANYDNN_FLOAT32),
                            mode == "cubic" ? 2 : 1, node.real("cubic_coeff_a", -0.75),
                            widens ? 1.0 / stretch.scale : 1.0, node.flag("exclude_outside")});
  }
  return x;
}

const char* resize_refusal(const Node& node, anydnn_device*) {
  const std::string_view coordinates = node.text("coordinate_transformation_mode");
  if (coordinates == "tf_crop_and_resize") return "cropping is not implemented";
  if (node.text("mode", "nearest") != "nearest" && !is_floating(node.inputs[0].dtype)) {
    return "interpolating integers is not implemented";
  }
  if (coordinates != "align_corners" || node.has_input(3)) return nullptr;
  const auto is_whole = [](float scale) { return scale == std::floor(scale); };
  const bool are_whole = node.has_input(2) && node.inputs[2].values &&
                         std::ranges::all_of(*node.inputs[2].values, is_whole);
  return are_whole ? nullptr
                   : "ONNX and ONNX Runtime differ on align_corners with fractional scales";
}

Tensor grid_sample(Call& call) {
  const std::string_view mode = call.node.text("mode"), padding = call.node.text("padding_mode");
  return run("grid_sample", {call[0], call[1], mode == "nearest" ? 0 : 1 + mode.ends_with("cubic"),
                             padding == "reflection" ? 1 : 2 * (padding == "border"),
                             call.node.flag("align_corners")});
}

const char* grid_refusal(const Node& node, anydnn_device*) {
  if (node.text("mode").ends_with("cubic") && node.text("padding_mode", "zeros") != "zeros") {
    return "runtimes differ on how cubic samples are padded";
  }
  return node.inputs[0].rank > 5 ? "more than three spatial dimensions" : nullptr;
}

const Family kImages = {
    {"GridSample", 16, grid_sample, kFloatsOnly, grid_refusal},
    {"Resize", 10, resize, kKeepsHalf, resize_refusal},
    {"Upsample", 7, resize, kKeepsHalf, resize_refusal},
};

}  // namespace
}  // namespace anydnn_ort
