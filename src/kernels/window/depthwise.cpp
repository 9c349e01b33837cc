// Convolution in which each channel of x makes `multiplier` channels of y on its own.
#include <algorithm>
#include <bit>
#include <map>

#include "core/integers.h"
#include "kernels/families.h"
#include "kernels/program/evaluator.h"
#include "kernels/scalar/elements.h"
#include "kernels/window/stencil.h"
#include "kernels/window/window.h"

namespace anydnn::kernels {
namespace {

/// The operands, or their gradients.
struct Depthwise {
  explicit Depthwise(const Node& node)
      : kind(node.primitive.kind),
        x(kind == PrimitiveKind::ConvInputGrad ? node.outputs[0]
                                               : node.inputs[kind == PrimitiveKind::Conv ? 0 : 1]),
        y(kind == PrimitiveKind::Conv ? node.outputs[0] : node.inputs[0]),
        w(kind == PrimitiveKind::ConvWeightGrad ? node.outputs[0] : node.inputs[1]),
        window(node.primitive.window) {
    std::copy_n(w.layout.sizes.begin() + 1, 3, window.size.begin());
  }

  Geometry geometry() const { return {window, false, x, y}; }
  int64_t x_channels() const { return x.layout.sizes.back(); }
  int64_t y_channels() const { return y.layout.sizes.back(); }
  int64_t multiplier() const { return y_channels() / x_channels(); }
  int64_t elements() const { return w.layout.numel() / y_channels(); }  // of one window
  double flops() const { return 2.0 * y.layout.numel() * elements(); }

  PrimitiveKind kind;
  const Operand &x, &y, &w;
  Window window;
};

/// Reads what `width` consecutive channels of y take from a pixel of x.
class InputReader {
 public:
  /// The widest reads allowed, up to `limit`. With a multiplier, one read serves one channel of x.
  static int width(const Depthwise& conv, int limit) {
    if (conv.multiplier() > 1) return power_of_two_in(conv.multiplier(), limit);
    return std::min(limit, channel_width({&conv.x}));
  }

  InputReader(KernelBuilder& b, const Depthwise& conv, Value y_channel, int width)
      : b_(b),
        x_(conv.x),
        width_(width),
        distinct_(conv.multiplier() == 1 ? width : 1),
        channels_(b.size(conv.x_channels())),
        channel_(b.divisor(conv.multiplier()).divide(y_channel).quotient) {}

  Values operator()(const Stencil::Pixel& pixel) const {
    Values values =
        load_or_zero(b_, x_, pixel.index * channels_ + channel_, distinct_, pixel.valid);
    values.resize(width_, Value(values[0]));
    return values;
  }

 private:
  KernelBuilder& b_;
  const Operand& x_;
  int width_, distinct_;
  Value channels_, channel_;
};

void accumulate(std::span<const Variable> totals, int group, const Values& a, const Values& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const Variable& total = totals[group * a.size() + i];
    total.set(fma(a[i], b[i], total.get()));
  }
}

/// The weights as [window element, channel], so that they load along channels like all else.
Operand transpose_weights(const Depthwise& conv, Lowering& lowering) {
  Operand transposed = lowering.scratch(conv.w.dtype, {conv.elements(), conv.y_channels()});
  KernelBuilder b(lowering, default_threads(lowering.capabilities));
  const auto size = static_cast<int>(size_of(conv.w.dtype));
  b.when(b.global_id() < b.size(conv.w.layout.numel()), [&] {
    const auto [element, channel] = b.divisor(conv.y_channels()).divide(b.global_id());
    const Value index = channel * b.size(conv.elements()) + element;
    const Value bits = b.load(b.pointer(conv.w), index, size, size);
    b.store(b.pointer(transposed), b.global_id(), size, size, bits);
  });
  b.launch(ceil_div(conv.w.layout.numel(), b.threads()), 2.0 * conv.w.bytes());
  return transposed;
}

/// The convolution or its input gradient. A thread takes a few channels of a block of pixels.
void lower_gather(const Depthwise& conv, const Program& program, Lowering& lowering) {
  const bool forward = conv.kind == PrimitiveKind::Conv;
  const Operand weights = transpose_weights(conv, lowering);
  const int64_t channels = forward ? conv.y_channels() : conv.x_channels();
  const int width = forward                  ? InputReader::width(conv, channel_width({&weights}))
                    : conv.multiplier() == 1 ? channel_width({&conv.y})
                                             : 1;

  KernelBuilder b(lowering, std::min(128, default_threads(lowering.capabilities)));
  const Stencil stencil(b, conv.geometry(), forward ? Direction::Forward : Direction::Backward,
                        true);
  const Epilogue epilogue(b, program);
  const int64_t items = stencil.blocks() * (channels / width);
  b.when(b.global_id() < b.size(items), [&] {
    const auto [number, vector] = b.divisor(channels / width).divide(b.global_id());
    const Stencil::Block block = stencil.block(number);
    const std::vector<Stencil::Pixel> results = stencil.results(block);
    const Value channel = vector * width, y_channels = b.size(conv.y_channels());
    const auto totals = variables(results.size() * width, b.constant(value_type(weights.dtype), 0));

    const auto gather = [&](Value y_channel, const auto& read) {
      std::map<int, Values> loaded;  // weights, by the value that numbers their element
      stencil.for_each_tap(block, [&](const Stencil::Tap& tap) {
        const Values values = read(tap.source);
        for (const auto& [result, element] : tap.uses) {
          Values& factors = loaded[element.id()];
          if (factors.empty()) {
            factors = load_elements(b, b.pointer(weights), element * y_channels + y_channel,
                                    weights.dtype, width);
          }
          accumulate(totals, result, values, factors);
        }
      });
    };
    const auto gather_from_y = [&](Value y_channel) {
      gather(y_channel, [&](const Stencil::Pixel& pixel) {
        return load_or_zero(b, conv.y, pixel.index * y_channels + y_channel, width, pixel.valid);
      });
    };
    if (forward) {
      gather(channel, InputReader(b, conv, channel, width));
    } else if (conv.multiplier() == 1) {
      gather_from_y(channel);
    } else {
      const Value multiplier = b.size(conv.multiplier());
      b.loop(channel * multiplier, (channel + 1) * multiplier, 1, gather_from_y);
    }

    const Value result_channels = b.size(channels);
    const int piece = std::min(width, epilogue.width());
    for (size_t result = 0; result < results.size(); ++result) {
      b.when(results[result].valid, [&] {
        for (int i = 0; i < width; i += piece) {
          epilogue(results[result].index * result_channels + channel + i,
                   values_of(std::span(totals).subspan(result * width + i, piece)));
        }
      });
    }
  });
  b.launch(ceil_div(items, b.threads()), (forward ? conv.x : conv.y).bytes() + bytes_moved(program),
           conv.flops());
}

/// How the weight gradient is shared out. A workgroup takes a part of the pixels, a slice of the
/// channels, and either all elements of a small window or one of a large one. Its threads form
/// rows, each of which spans the slice and takes its own pixels.
struct WeightSplit {
  WeightSplit(const Depthwise& conv, const Stencil& stencil, const KernelBuilder& b) {
    constexpr int kMostTotals = 100;  // that a thread keeps in registers
    constexpr int64_t kLongestRow = 32, kFewestSteps = 4, kMostSteps = 4096;
    elements = stencil.unrolled() ? static_cast<int>(conv.elements()) : 1;
    // Their gradients and inputs take twice as many registers again.
    const int totals = std::min(kMostTotals, start_of(b.capabilities(), false).registers / 3);
    const int widest = std::bit_floor<unsigned>(std::max(1, totals / elements));
    width = InputReader::width(conv, std::min(widest, channel_width({&conv.y})));
    const int64_t vectors = conv.y_channels() / width;
    slices = ceil_div(vectors, std::min<int64_t>(kLongestRow, b.threads() / width));
    row_length = ceil_div(vectors, slices);
    rows = b.threads() / row_length;
    groups_per_part = slices * (conv.elements() / elements);
    const int64_t wanted =
        ceil_div(saturating_threads(b.capabilities()), b.threads() * groups_per_part);
    blocks_per_part =
        rows * std::clamp(ceil_div(stencil.blocks(), rows * wanted), kFewestSteps, kMostSteps);
    parts = ceil_div(stencil.blocks(), blocks_per_part);
  }

  int elements, width;
  int64_t slices, row_length, rows, groups_per_part, blocks_per_part, parts;
};

void lower_weight_gradient(const Depthwise& conv, const Program& program, Lowering& lowering) {
  KernelBuilder b(lowering, std::min(128, default_threads(lowering.capabilities)));
  const Stencil stencil(b, conv.geometry(), Direction::Forward, true);
  const WeightSplit split(conv, stencil, b);
  const int width = split.width;
  const Operand partials =
      lowering.scratch(compute_type(conv.x.dtype), {split.parts, conv.w.layout.numel()});
  const Value zero = b.constant(value_type(partials.dtype), 0);

  const Values group =
      b.unraveller({split.parts, conv.elements() / split.elements, split.slices})(b.group_id());
  const Value part = group[0], first_element = group[1];
  const auto [row, column] = b.divisor(split.row_length).divide(b.thread_id());
  const Value rows = b.size(split.rows), channels = b.size(conv.y_channels());
  const Value slice_size = b.size(split.row_length * width), first_channel = group[2] * slice_size;
  const Value channel = first_channel + column * width;

  const auto totals = variables(split.elements * width, zero);
  const InputReader read_x(b, conv, channel, width);
  const Value part_size = b.size(split.blocks_per_part), start = part * part_size;
  const Value end = min(start + part_size, b.size(stencil.blocks()));
  b.loop(start + row, select((row < rows) & (channel < channels), end, 0), rows, [&](Value number) {
    const Stencil::Block block = stencil.block(number);
    std::vector<Values> gradients;
    const std::vector<Stencil::Pixel> pixels = stencil.results(block);
    const bool overhangs =
        stencil.blocks() * std::ssize(pixels) * conv.y_channels() != conv.y.layout.numel();
    gradients.reserve(pixels.size());
    for (const Stencil::Pixel& pixel : pixels) {
      gradients.push_back(
          load_or_zero(b, conv.y, pixel.index * channels + channel, width, pixel.valid));
    }
    if (!stencil.unrolled()) {
      return accumulate(totals, 0, gradients[0], read_x(stencil.tap(block, first_element).source));
    }
    stencil.for_each_tap(block, [&](const Stencil::Tap& tap) {
      const Values values = read_x(tap.source);
      for (const auto& [result, element] : tap.uses) {
        Values met = values;
        if (overhangs && result > 0) {  // a missing pixel's zero must not be multiplied by NaN
          for (Value& value : met) value = select(pixels[result].valid, value, 0);
        }
        accumulate(totals, *element.constant_bits(), gradients[result], met);
      }
    });
  });

  // For each element in turn, one thread for each channel sums the rows.
  const ir::Shared shared = b.shared(zero.type(), b.threads() * width);
  const Value own_channel = first_channel + b.thread_id();
  const Value index = (part * channels + own_channel) * b.size(conv.elements()) + first_element;
  for (int element = 0; element < split.elements; ++element) {
    for (int i = 0; i < width; ++i) {
      shared.store(b.thread_id() * width + i, totals[element * width + i].get());
    }
    b.barrier();
    b.when((b.thread_id() < slice_size) & (own_channel < channels), [&] {
      const Variable sum(zero);
      b.loop(b.thread_id(), rows * slice_size, slice_size,
             [&](Value i) { sum.set(sum.get() + shared.load(i)); });
      store_elements(b, b.pointer(partials), index + element, partials.dtype, {sum.get()});
    });
    b.barrier();
  }
  b.launch(split.parts * split.groups_per_part, conv.x.bytes() + conv.y.bytes(), conv.flops());
  lower_epilogue_of_sum(program, partials, lowering);
}

}  // namespace

bool is_depthwise(const Node& node) {
  const PrimitiveKind kind = node.primitive.kind;
  if (kind < PrimitiveKind::Conv || kind > PrimitiveKind::ConvWeightGrad) return false;
  const int groups = node.primitive.window.groups;
  return groups > 1 && groups == Depthwise(node).x_channels();
}

void lower_depthwise(const Node& node, const Program& epilogue, Lowering& lowering) {
  const Depthwise conv(node);
  if (conv.kind == PrimitiveKind::ConvWeightGrad)
    return lower_weight_gradient(conv, epilogue, lowering);
  lower_gather(conv, epilogue, lowering);
}

}  // namespace anydnn::kernels
