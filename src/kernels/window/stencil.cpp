#include "kernels/window/stencil.h"

#include <algorithm>
#include <map>

#include "core/integers.h"
#include "kernels/scalar/elements.h"

namespace anydnn::kernels {
namespace {

constexpr int kMostUnrolledTaps = 49;

int64_t count_taps(const Geometry::Axis& axis, bool forward, bool adaptive) {
  if (adaptive) {
    const int64_t source = forward ? axis.x : axis.y, results = forward ? axis.y : axis.x;
    return std::min(source, ceil_div(source, results) + (source % results != 0));
  }
  return forward || axis.dilation > 1 ? axis.size : ceil_div(axis.size, axis.stride);
}

/// Calls visit(choice) for every way to choose one item of each list, in row-major order.
template <typename Item, typename Visit>
void for_each_choice(const std::vector<std::vector<Item>>& lists, const Visit& visit,
                     const std::vector<Item>& chosen = {}) {
  if (chosen.size() == lists.size()) return visit(chosen);
  for (const Item& item : lists[chosen.size()]) {
    std::vector<Item> longer = chosen;
    longer.push_back(item);
    for_each_choice(lists, visit, longer);
  }
}

}  // namespace

Geometry::Geometry(const Window& window, bool adaptive, const Operand& x, const Operand& y)
    : images(x.layout.sizes[0]), adaptive(adaptive) {
  for (int i = 0; i < 3; ++i) {
    const Axis axis{x.layout.sizes[i + 1], y.layout.sizes[i + 1], window.size[i],
                    window.stride[i],      window.padding[i],     window.dilation[i]};
    if (axis.x > 1 || axis.y > 1 || axis.size > 1 || axis.padding > 0) axes.push_back(axis);
  }
}

Stencil::Stencil(KernelBuilder& b, const Geometry& geometry, Direction direction, int pixels)
    : b_(b), forward_(direction == Direction::Forward), adaptive_(geometry.adaptive) {
  for (const Geometry::Axis& given : geometry.axes) {
    counts_.push_back(count_taps(given, forward_, adaptive_));
    Axis& axis = axes_.emplace_back(Axis{given});
    axis.x_size = b.size(axis.x);
    axis.y_size = b.size(axis.y);
    if (adaptive_ && (axis.x + 1) * (axis.y + 1) <= UINT32_MAX) {
      axis.by_x = b.divisor(axis.x);
      axis.by_y = b.divisor(axis.y);
    }
  }
  int room = unrolled() && !adaptive_ ? pixels : 1;
  Dims sizes = Dims::filled(counts_.size() + 1, geometry.images);
  for (int i = counts_.size() - 1; i >= 0; --i) {
    Axis& axis = axes_[i];
    const int side = axes_.size() == 1         ? pixels
                     : i + 1 == counts_.size() ? std::max(2, pixels / 2)
                                               : 2;
    // A backward block spans whole strides, so that every block has the same pattern of taps.
    const bool shares = forward_ ? axis.size > axis.stride : side % axis.stride == 0;
    if (room >= side && shares && axis.dilation == 1) axis.block = side;
    room /= axis.block;
    sizes[i + 1] = ceil_div(forward_ ? axis.y : axis.x, axis.block);
  }
  blocks_ = sizes.product();
  unravel_block_ = b.unraveller(sizes);
  if (!unrolled()) unravel_tap_ = b.unraveller(counts_);
}

bool Stencil::unrolled() const { return taps() <= kMostUnrolledTaps; }

Stencil::Block Stencil::block(Value number) const {
  const Values all = unravel_block_(number);
  return {all[0], Values(all.begin() + 1, all.end())};
}

Stencil::Pixel Stencil::pixel(Value image, const std::vector<AxisTap>& parts, bool of_x) const {
  Pixel pixel{b_.boolean(true), {}, b_.u32(0), {}};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Value size = of_x ? axes_[i].x_size : axes_[i].y_size;
    pixel.valid = pixel.valid & parts[i].valid;
    pixel.coordinates.push_back(select(parts[i].valid, parts[i].coordinate, 0));
    pixel.position = pixel.position * size + pixel.coordinates.back();
    image = image * size;
  }
  pixel.index = image + pixel.position;
  return pixel;
}

std::vector<Stencil::Pixel> Stencil::results(const Block& block) const {
  std::vector<std::vector<AxisTap>> members(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    for (int member = 0; member < axis.block; ++member) {
      const Value coordinate = block.coordinates[i] * axis.block + member;
      const Value inside = coordinate < (forward_ ? axis.y_size : axis.x_size);
      members[i].push_back({coordinate, member == 0 ? b_.boolean(true) : inside});
    }
  }
  std::vector<Pixel> pixels;
  for_each_choice(members,
                  [&](auto& parts) { pixels.push_back(pixel(block.image, parts, !forward_)); });
  return pixels;
}

/// The pixels of x in the window of a pixel of y, or the pixels of y whose windows hold one of x.
Stencil::Span Stencil::adaptive_span(const Axis& axis, Value coordinate, bool of_y) const {
  const Value own = of_y ? axis.y_size : axis.x_size, other = of_y ? axis.x_size : axis.y_size;
  auto scaled = [&](Value place, Value extra) {
    if (const auto& by_own = of_y ? axis.by_y : axis.by_x) {
      return by_own->divide(place * other + extra).quotient;
    }
    auto wide = [](Value value) { return convert(value, Type::U64); };
    return convert((wide(place) * wide(other) + wide(extra)) / wide(own), Type::U32);
  };
  return {scaled(coordinate, b_.u32(0)), scaled(coordinate + 1, own - 1)};
}

/// A coordinate below zero wraps, and so fails the same test as one past the end.
Stencil::AxisTap Stencil::single_tap(const Axis& axis, Value coordinate, Value number) const {
  if (adaptive_) {
    const auto [first, end] = adaptive_span(axis, coordinate, forward_);
    return {first + number, first + number < end, {{0, number}}};
  }
  const Value reach = number * axis.dilation;
  if (forward_) {
    const Value source = coordinate * axis.stride + (reach - axis.padding);
    return {source, source < axis.x_size, {{0, number}}};
  }
  const Value padded = coordinate + axis.padding;
  if (axis.dilation > 1) {
    const Value start = padded - reach, source = start / axis.stride;
    return {source,
            (reach <= padded) & (start % axis.stride == 0) & (source < axis.y_size),
            {{0, number}}};
  }
  const Value source = padded / axis.stride - number;
  const Value element = padded % axis.stride + number * axis.stride;
  return {
      source, (element < axis.size) & (source < axis.y_size), {{0, min(element, axis.size - 1)}}};
}

std::vector<Stencil::AxisTap> Stencil::block_taps(const Axis& axis, Value coordinate) const {
  std::map<int64_t, std::vector<Tap::Use>, std::greater<>>
      uses;  // by offset from the block's start
  for (int member = 0; member < axis.block; ++member) {
    for (int element = 0; element < axis.size; ++element) {
      const Tap::Use use{member, b_.u32(element)};
      const int64_t shift = element - axis.padding;
      if (forward_) {
        uses[member * axis.stride + shift].push_back(use);
      } else if ((member - shift) % axis.stride == 0) {
        uses[(member - shift) / axis.stride].push_back(use);
      }
    }
  }
  const Value start = coordinate * (forward_ ? axis.block * axis.stride : axis.block / axis.stride);
  std::vector<AxisTap> taps;
  taps.reserve(uses.size());
  for (const auto& [offset, list] : uses) {
    taps.push_back({start + offset, start + offset < source_size(axis), list});
  }
  return taps;
}

Stencil::Tap Stencil::join(const Block& block, const std::vector<AxisTap>& parts) const {
  Tap tap{pixel(block.image, parts, forward_), {{0, b_.u32(0)}}};
  for (size_t i = 0; i < axes_.size(); ++i) {
    std::vector<Tap::Use> uses;
    for (const Tap::Use& outer : tap.uses) {
      for (const Tap::Use& inner : parts[i].uses) {
        uses.push_back({outer.result * axes_[i].block + inner.result,
                        outer.element * axes_[i].size + inner.element});
      }
    }
    tap.uses = std::move(uses);
  }
  return tap;
}

Stencil::Tap Stencil::tap(const Block& block, Value number) const {
  const Values numbers = unravel_tap_(number);
  std::vector<AxisTap> parts(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i) {
    parts[i] = single_tap(axes_[i], block.coordinates[i], numbers[i]);
  }
  return join(block, parts);
}

void Stencil::for_each_tap(const Block& block, const std::function<void(const Tap&)>& visit,
                           ir::Term member, int team) const {
  if (!unrolled()) {
    const Value count = b_.size(taps());
    return b_.loop(member, count, team, [&](Value done) { visit(tap(block, count - 1 - done)); });
  }
  std::vector<std::vector<AxisTap>> lists(axes_.size());
  for (int i = 0; i < counts_.size(); ++i) {
    if (axes_[i].block > 1) {
      lists[i] = block_taps(axes_[i], block.coordinates[i]);
      continue;
    }
    for (int64_t number = counts_[i] - 1; number >= 0; --number) {
      lists[i].push_back(single_tap(axes_[i], block.coordinates[i], b_.u32(number)));
    }
  }
  for_each_choice(lists, [&](auto& parts) { visit(join(block, parts)); });
}

Value Stencil::window_volume(const Pixel& pixel, bool count_padding) const {
  Value volume = b_.u32(1);
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    if (adaptive_) {
      const auto [first, end] = adaptive_span(axis, pixel.coordinates[i], true);
      volume = volume * (end - first);
      continue;
    }
    // Counted from the start of the padding.
    const int left_out = count_padding ? 0 : axis.padding;
    const Value start = pixel.coordinates[i] * axis.stride;
    const Value end = min(start + axis.size, axis.x_size + (2 * axis.padding - left_out));
    volume = volume * (end - max(start, left_out));
  }
  return volume;
}

int channel_width(std::initializer_list<const Operand*> operands) {
  int width = 16 / static_cast<int>(size_of((*operands.begin())->dtype));
  for (const Operand* operand : operands) {
    width = vector_width(*operand, operand->layout.rank() - 1, width);
  }
  return width;
}

Values load_or_zero(KernelBuilder& b, const Operand& operand, Value index, int count, Value valid) {
  Values words = load_words(b, b.pointer(operand), index, operand.dtype, count);
  for (Value& word : words) word = select(valid, word, 0);
  return decode(words, operand.dtype, count);
}

std::vector<Variable> variables(int count, Value initial) {
  std::vector<Variable> result;
  result.reserve(count);
  for (int i = 0; i < count; ++i) result.emplace_back(initial);
  return result;
}

Values values_of(std::span<const Variable> variables) {
  Values result;
  for (const Variable& variable : variables) result.push_back(variable.get());
  return result;
}

}  // namespace anydnn::kernels
