#include "device/layouts.h"

#include <numeric>

namespace anydnn_torch {
namespace {

Dims strides_in_order(Ints shape, const Dims& innermost_first) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (int64_t dim : innermost_first) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

Dims last_to_first(size_t rank) {
  Dims order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

/// The input's stride along a dimension of `shape`; 0 where it is broadcast.
int64_t stride_along(const Layout& input, Ints shape, int64_t dim) {
  const int64_t own = dim + std::ssize(input.shape) - std::ssize(shape);
  return own < 0 || input.shape[own] != shape[dim] ? 0 : input.strides[own];
}

/// Positive if `first` lies outside `second`, as the first input with an opinion has it.
int compare_dims(Ints shape, std::span<const Layout> inputs, int64_t first, int64_t second) {
  for (const Layout& input : inputs) {
    const int64_t a = stride_along(input, shape, first), b = stride_along(input, shape, second);
    if (a == 0 || b == 0) continue;
    if (a != b) return a > b ? 1 : -1;
    if (shape[first] > shape[second]) return 1;
  }
  return 0;
}

/// Dimensions that are evenly spaced both as they seem and as they are.
struct Run {
  int64_t size, seeming_stride, actual_stride;
  int64_t reach = 0;  // the furthest index that the view uses
};

c10::SmallVector<Run, ANYDNN_MAX_RANK> runs_of(const Layout& seeming, Ints actual) {
  c10::SmallVector<Run, ANYDNN_MAX_RANK> runs;  // outermost first
  for (int64_t dim : outermost_first(seeming.strides)) {
    Run run{seeming.shape[dim], seeming.strides[dim], actual[dim]};
    if (run.size == 1) continue;
    if (!runs.empty() && runs.back().actual_stride == run.size * run.actual_stride) {
      run.size *= runs.pop_back_val().size;
    }
    runs.push_back(run);
  }
  return runs;
}

}  // namespace

bool same_strides(Ints shape, Ints a, Ints b) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] > 1 && a[dim] != b[dim]) return false;
  }
  return true;
}

bool is_dense(Ints shape, Ints strides) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  for (int64_t covered = 1; covered < count;) {
    size_t next = 0;
    while (next < shape.size() && (shape[next] == 1 || strides[next] != covered)) ++next;
    if (next == shape.size()) return false;
    covered *= shape[next];
  }
  return true;
}

Dims outermost_first(Ints strides) {
  Dims order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(-strides[dim], dim); });
  return order;
}

Dims row_major_strides(Ints shape) { return strides_in_order(shape, last_to_first(shape.size())); }

Dims channels_last_strides(Ints shape) {
  Dims order = last_to_first(shape.size());
  if (shape.size() > 2) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return strides_in_order(shape, order);
}

Dims elementwise_strides(Ints shape, std::span<const Layout> inputs) {
  // An insertion sort that passes over ties, as the comparison is no strict order.
  Dims order = last_to_first(shape.size());
  for (int i = 1; i < std::ssize(order); ++i) {
    for (int moving = i, other = i - 1; other >= 0; --other) {
      const int comparison = compare_dims(shape, inputs, order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  return strides_in_order(shape, order);
}

std::optional<Placement> translate(const Layout& view, const Layout& seeming, Ints actual) {
  auto runs = runs_of(seeming, actual);
  Placement placement{Dims(view.shape.size(), 0)};
  // Each step of the view must be a step within one run, and never carry into the next.
  int64_t rest = view.offset;
  for (Run& run : runs) {
    run.reach = rest / run.seeming_stride;
    rest %= run.seeming_stride;
    placement.offset += run.reach * run.actual_stride;
  }
  for (size_t dim = 0; dim < view.shape.size(); ++dim) {
    const int64_t stride = view.strides[dim];
    if (view.shape[dim] == 1 || stride == 0) continue;
    auto* run = std::ranges::find_if(runs, [&](auto& r) { return r.seeming_stride <= stride; });
    if (run == runs.end() || stride % run->seeming_stride != 0) return std::nullopt;
    run->reach += (view.shape[dim] - 1) * (stride / run->seeming_stride);
    placement.strides[dim] = stride / run->seeming_stride * run->actual_stride;
  }
  if (std::ranges::any_of(runs, [](auto& run) { return run.reach >= run.size; })) {
    return std::nullopt;
  }
  return placement;
}

}  // namespace anydnn_torch
