// Operators that make tensors from shapes, or rearrange their elements in regular ways.
#include <algorithm>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// A position that counts from the end if it is negative, brought into [least, most].
int64_t clamped(int64_t position, int64_t size, int64_t least, int64_t most) {
  return std::max(std::min(position < 0 ? position + size : position, most), least);
}

Tensor shape(Call& call) {
  const int rank = call[0].rank();
  return literal(part(call[0].shape(), clamped(call.node.integer("start"), rank, 0, rank),
                      clamped(call.node.integer("end", rank), rank, 0, rank)));
}

Tensor constant_of_shape(Call& call) {
  const Attribute* value = call.node.find("value");
  return run("expand",
             {value ? reshape(value->tensor, {}) : full({}, 0, ANYDNN_FLOAT32), call[0].ints()});
}

Tensor arange(Call& call) {
  const anydnn_dtype type = call[0].dtype();
  const double sign = call[2].real() < 0 ? -1 : 1;
  const bool is_empty = is_floating(type) ? sign * call[1].real() < sign * call[0].real()
                        : sign > 0        ? call[1].integer() < call[0].integer()
                                          : call[1].integer() > call[0].integer();
  return run("arange", {number(call[0]), number(call[!is_empty]), number(call[2]), type, host()});
}

Tensor eye_like(Call& call) {
  expect_rank(call[0], 2, 2);
  const Tensor distance = counting(call[0].size(1)) - unsqueeze(counting(call[0].size(0)), 1);
  return run("eq", {distance, call.node.integer("k")});
}

Tensor reshaped(Call& call) {
  Ints sizes = call[1].ints();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0 && !call.node.flag("allowzero")) sizes[i] = call[0].size(i);
  }
  return reshape(call[0], sizes);
}

Tensor flatten(Call& call) {
  const Ints& sizes = call[0].shape();
  const int dim = call.node.integer("axis", 1) == call[0].rank() ? call[0].rank() : call.axis(1);
  return reshape(call[0], {product(sizes, 0, dim), product(sizes, dim)});
}

Tensor squeezed(Call& call) {
  const Tensor& x = call[0];
  const Ints axes = call.list("axes", 1).value_or(Ints());
  std::vector<bool> named(x.rank());
  for (int64_t axis : axes) {
    if (x.size(axis) != 1) fail("cannot squeeze " + text(axes) + " from " + text(x.shape()));
    named[x.axis(axis)] = true;
  }
  Ints sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (axes.empty() ? x.size(dim) != 1 : !named[dim]) sizes.push_back(x.size(dim));
  }
  return reshape(x, sizes);
}

Tensor unsqueezed(Call& call) {
  Tensor x = call[0];
  const Ints axes = call.list("axes", 1).value_or(Ints());
  const int rank = x.rank() + static_cast<int>(axes.size());
  std::vector<bool> named(rank);
  for (int64_t axis : axes) named[x.axis(axis, rank - x.rank())] = true;
  for (int dim = 0; dim < rank; ++dim) {
    if (named[dim]) x = unsqueeze(x, dim);
  }
  if (x.rank() != rank) fail("the axes " + text(axes) + " repeat");
  return x;
}

Tensor transposed(Call& call) {
  const Ints dims = range(0, call[0].rank());
  return permute(call[0], call.node.ints("perm", {dims.rbegin(), dims.rend()}));
}

Tensor expand(Call& call) {
  const Ints& own = call[0].shape();
  Ints sizes = call[1].ints();
  if (sizes.size() < own.size()) sizes = joined(Ints(own.size() - sizes.size(), 1), sizes);
  for (size_t back = 1; back <= own.size(); ++back) {
    int64_t& size = sizes[sizes.size() - back];
    if (size < 0) fail("cannot expand to " + text(call[1].ints()));
    if (size == 1) size = own[own.size() - back];
  }
  return run("expand", {call[0], sizes});
}

Tensor concat(Call& call) {
  std::vector<Tensor> parts;  // ONNX Runtime passes over empty ones, whatever their shapes
  for (const Tensor& x : call.inputs) {
    if (x.numel() > 0) parts.push_back(x);
  }
  return cat(parts.empty() ? call.inputs : parts, call.axis(1));
}

Tensor split(Call& call) {
  const int dim = call.axis(0);
  const int64_t size = call[0].size(dim), count = std::ssize(call.node.outputs);
  Ints sizes = call.list("split", 1).value_or(Ints());
  if (sizes.empty()) {
    sizes.assign(count, (size + count - 1) / count);
    if (call.node.version >= 18) sizes.back() = size - (count - 1) * sizes[0];
  }
  expect_count(sizes, count, "split");
  int64_t start = 0;
  for (int64_t length : sizes) {
    if (length < 0 || length > size - start) break;
    call.more_outputs.push_back(slice(call[0], dim, start, start + length));
    start += length;
  }
  if (start != size || call.more_outputs.size() != count) {
    fail("the sizes " + text(sizes) + " do not fit the shape " + text(call[0].shape()));
  }
  const Tensor first = call.more_outputs[0];
  call.more_outputs.erase(call.more_outputs.begin());
  return first;
}

Tensor sliced(Call& call) {
  Tensor x = call[0];
  const Ints starts = call.list("starts", 1).value(), ends = call.list("ends", 2).value();
  const Ints axes = call.list("axes", 3).value_or(range(0, std::ssize(starts)));
  const Ints steps = call[4] ? call[4].ints() : Ints(starts.size(), 1);
  expect_count(ends, starts.size(), "ends");
  expect_count(axes, starts.size(), "axes");
  expect_count(steps, starts.size(), "steps");
  for (size_t i = 0; i < starts.size(); ++i) {
    const int dim = x.axis(axes[i]);
    const int64_t size = x.size(dim), step = std::clamp(steps[i], -size - 1, size + 1);
    if (step >= 0) {
      x = slice(x, dim, clamped(starts[i], size, 0, size), clamped(ends[i], size, 0, size), step);
    } else if (size > 0) {
      // Exporters write the largest integer for "to the end" in this direction too.
      const bool to_end = ends[i] == INT64_MAX || ends[i] == INT32_MAX;
      const int64_t first = clamped(starts[i], size, 0, size - 1);
      const int64_t end = to_end ? -1 : clamped(ends[i], size, -1, size - 1);
      x = slice(run("flip", {x, Ints{dim}}), dim, size - 1 - first, size - 1 - end, -step);
    }
  }
  return x;
}

/// For each place along a padded dimension, the element that it shows.
Tensor padding_sources(std::string_view mode, int64_t size, int64_t before, int64_t after) {
  const Tensor place = counting(before + size + after) - before;
  if (mode == "edge" || size <= 1) return run("clamp", {place, 0, std::max<int64_t>(size - 1, 0)});
  if (mode == "wrap") return run("remainder", {place, size});
  return size - 1 - run("abs", {run("remainder", {place, 2 * size - 2}) - (size - 1)});
}

Tensor padded(Call& call) {
  Tensor x = call[0];
  const Ints pads = call.list("pads", 1).value();
  const Ints axes = call[3] ? call[3].ints() : range(0, x.rank());
  expect_count(pads, 2 * axes.size(), "pads");
  Ints before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[x.axis(axes[i])] = pads[i];
    after[x.axis(axes[i])] = pads[axes.size() + i];
  }
  const std::string_view mode = call.node.text("mode", "constant");
  if (mode == "constant") {
    return pad(x, before, after, call[2] ? number(call[2]) : call.node.real("value", 0));
  }
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (before[dim] < 0) x = slice(x, dim, -before[dim], INT64_MAX);
    if (after[dim] < 0) x = slice(x, dim, 0, after[dim]);
    if (before[dim] <= 0 && after[dim] <= 0) continue;
    x = run("index_select", {x, dim,
                             padding_sources(mode, x.size(dim), std::max<int64_t>(before[dim], 0),
                                             std::max<int64_t>(after[dim], 0))});
  }
  return x;
}

Tensor center_crop_pad(Call& call) {
  const Tensor& x = call[0];
  const Ints axes = call.node.ints("axes", range(0, x.rank())), &sizes = call[1].ints();
  expect_count(sizes, axes.size(), "shape");
  Ints before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int dim = x.axis(axes[i]);
    before[dim] = (sizes[i] - x.size(dim)) / 2;
    after[dim] = sizes[i] - x.size(dim) - before[dim];
  }
  return pad(x, before, after, 0);
}

int64_t block_size(const Call& call) {
  expect_rank(call[0], 4, 4);
  const int64_t size = call.node.integer("blocksize");
  if (size < 1 || size > INT32_MAX) fail("the block size is " + std::to_string(size));
  return size;
}

Tensor depth_to_space(Call& call) {
  const Tensor& x = call[0];
  const int64_t b = block_size(call), n = x.size(0), h = x.size(2), w = x.size(3);
  const int64_t c = x.size(1) / (b * b);
  const Tensor blocks = call.node.text("mode", "DCR") == "DCR"
                            ? permute(reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                            : permute(reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * b, w * b});
}

Tensor space_to_depth(Call& call) {
  const Tensor& x = call[0];
  const int64_t b = block_size(call), n = x.size(0), c = x.size(1);
  const int64_t h = x.size(2) / b, w = x.size(3) / b;
  return reshape(permute(reshape(x, {n, c, h, b, w, b}), {0, 3, 5, 1, 2, 4}), {n, c * b * b, h, w});
}

Tensor triangle(Call& call) {
  return run(call.node.flag("upper", true) ? "triu" : "tril",
             {call[0], call[1] ? call[1].integer() : 0});
}

Tensor tile(Call& call) {
  expect_count(call[1].ints(), call[0].rank(), "repeats");
  return run("repeat", {call[0], call[1].ints()});
}

const Family kShapes = {
    {"CenterCropPad", 18, center_crop_pad, kKeepsHalf},
    {"Concat", 4, concat, kKeepsHalf},
    {"ConstantOfShape", 9, constant_of_shape},
    {"DepthToSpace", 1, depth_to_space, kKeepsHalf},
    {"Expand", 8, expand, kKeepsHalf},
    {"EyeLike", 9, eye_like, kKeepsHalf},
    {"Flatten", 1, flatten, kKeepsHalf},
    {"Pad", 2, padded, kKeepsHalf},
    {"Range", 11, arange},
    {"Reshape", 5, reshaped, kKeepsHalf},
    {"Shape", 1, shape, kKeepsHalf},
    {"Size", 1, [](Call& call) { return reshape(literal({call[0].numel()}), {}); }, kKeepsHalf},
    {"Slice", 1, sliced, kKeepsHalf},
    {"SpaceToDepth", 1, space_to_depth, kKeepsHalf},
    {"Split", 2, split, kKeepsHalf},
    {"Squeeze", 1, squeezed, kKeepsHalf},
    {"Tile", 6, tile, kKeepsHalf},
    {"Transpose", 1, transposed, kKeepsHalf},
    {"Trilu", 14, triangle, kKeepsHalf},
    {"Unsqueeze", 1, unsqueezed, kKeepsHalf},
};

}  // namespace
}  // namespace anydnn_ort
