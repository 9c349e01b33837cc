// Which pixels each result of a sliding window, or of its gradient, is gathered from.
#pragma once

#include <functional>

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// A window that slides over x [N, D, H, W, channels] to give y.
struct Geometry {
  struct Axis {
    int64_t x, y;
    int size, stride, padding, dilation;
  };

  Geometry(const Window& window, bool adaptive, const Operand& x, const Operand& y);

  int64_t images;
  bool adaptive;
  std::vector<Axis> axes;  // without the unused ones
};

enum class Direction {
  Forward,   // y is gathered from x
  Backward,  // dx is gathered from dy
};

/// Divides the results' pixels into small blocks, whose members share loads.
class Stencil {
 public:
  struct Block {
    Value image;
    Values coordinates;  // counted in blocks
  };

  /// An invalid pixel lies outside its tensor, but its numbers are still safe to load from.
  struct Pixel {
    Value valid;
    Values coordinates;
    Value position;  // in its image
    Value index;     // in all images
  };

  /// A pixel to gather from, and which results of the block take it with which window element.
  struct Tap {
    struct Use {
      int result;
      Value element;  // row-major; a constant in an unrolled forward stencil
    };
    Pixel source;
    std::vector<Use> uses;
  };

  /// A block has up to `pixels`, a power of two. With a large window it has one.
  Stencil(KernelBuilder& b, const Geometry& geometry, Direction direction, int pixels);

  int64_t blocks() const { return blocks_; }
  /// How many taps a result has at most.
  int64_t taps() const { return counts_.product(); }
  bool unrolled() const;

  Block block(Value number) const;
  std::vector<Pixel> results(const Block& block) const;
  /// Goes from the last tap to the first. If not unrolled(), `team` threads can share the taps.
  void for_each_tap(const Block& block, const std::function<void(const Tap&)>& visit,
                    ir::Term member = 0, int team = 1) const;
  /// One tap of a stencil that is not unrolled().
  Tap tap(const Block& block, Value number) const;

  /// What an average over the window of y's pixel divides by, as a U32.
  Value window_volume(const Pixel& pixel, bool count_padding) const;

 private:
  struct Axis : Geometry::Axis {
    int block = 1;
    Value x_size, y_size;
    std::optional<Divisor> by_x, by_y;  // for adaptive windows whose products fit 32 bits
  };
  struct AxisTap {
    Value coordinate, valid;
    std::vector<Tap::Use> uses;
  };
  struct Span {
    Value first, end;
  };

  Value source_size(const Axis& axis) const { return forward_ ? axis.x_size : axis.y_size; }
  Span adaptive_span(const Axis& axis, Value coordinate, bool of_y) const;
  AxisTap single_tap(const Axis& axis, Value coordinate, Value number) const;
  std::vector<AxisTap> block_taps(const Axis& axis, Value coordinate) const;
  Tap join(const Block& block, const std::vector<AxisTap>& parts) const;
  Pixel pixel(Value image, const std::vector<AxisTap>& parts, bool of_x) const;

  KernelBuilder& b_;
  bool forward_, adaptive_;
  std::vector<Axis> axes_;
  Dims counts_;  // of taps along each axis
  int64_t blocks_ = 0;
  Unraveller unravel_block_, unravel_tap_;
};

/// The most channels that one 16-byte access to the first operand, and any to the rest, can take.
int channel_width(std::initializer_list<const Operand*> operands);

/// `count` elements, or zeros if not `valid`. The address must be safe either way.
Values load_or_zero(KernelBuilder& b, const Operand& operand, Value index, int count, Value valid);

std::vector<Variable> variables(int count, Value initial);
Values values_of(std::span<const Variable> variables);

}  // namespace anydnn::kernels
