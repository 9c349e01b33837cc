// Convolution whose groups have a few channels each, or just one, by plain multiply-adds.
#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "core/integers.h"
#include "kernels/families.h"
#include "kernels/program/evaluator.h"
#include "kernels/scalar/elements.h"
#include "kernels/window/stencil.h"
#include "kernels/window/window.h"

namespace anydnn::kernels {
namespace {

constexpr int64_t kMostGroupInputs = 8, kMostGroupOutputs = 16;
constexpr int kThreads = 128;

/// A candidate.
struct Config {
  int pixels;    // the most in a thread's block
  int lanes;     // the most channels that it takes of each
  int sparsity;  // the weight gradient has this many times fewer threads than fill the device
};

/// The operands, or their gradients.
struct Grouped {
  explicit Grouped(const Node& node)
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
  int64_t inputs() const { return x_channels() / window.groups; }  // of one group
  int64_t outputs() const { return y_channels() / window.groups; }
  /// Then a thread's lanes span groups. Otherwise they stay within one.
  bool is_one_to_one() const { return inputs() == 1 && outputs() == 1; }
  int64_t elements() const { return w.layout.numel() / y_channels() / inputs(); }  // of one window
  double flops() const { return 2.0 * y.layout.numel() * elements() * inputs(); }

  PrimitiveKind kind;
  const Operand &x, &y, &w;
  Window window;
};

/// `count` channels of a pixel, from `first` on.
auto reader_of(KernelBuilder& b, const Operand& operand, Value first, int count) {
  const Value channels = b.size(operand.layout.sizes.back());
  return [=, &b, &operand](const Stencil::Pixel& pixel) {
    return load_or_zero(b, operand, pixel.index * channels + first, count, pixel.valid);
  };
}

void accumulate(std::span<const Variable> totals, int group, const Values& a, const Values& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const Variable& total = totals[group * a.size() + i];
    total.set(fma(a[i], b[i], total.get()));
  }
}

/// The convolution or its input gradient: each result is gathered from its group of the source.
struct Gather {
  Gather(const Grouped& conv, const Config& config)
      : forward(conv.kind == PrimitiveKind::Conv),
        source(forward ? conv.x : conv.y),
        channels(forward ? conv.y_channels() : conv.x_channels()),
        group_sources(forward ? conv.inputs() : conv.outputs()),
        group_results(channels / conv.window.groups) {
    const int widest = std::min<int>(config.lanes, 16 / size_of(source.dtype));
    width = conv.is_one_to_one() ? std::min(widest, channel_width({&source}))
                                 : power_of_two_in(group_results, widest);
    // The weights of a row or two of the window stay in registers.
    const int most_weights = conv.elements() <= 9 ? 16 : 8;
    depth =
        power_of_two_in(group_sources, std::min(most_weights / width, channel_width({&source})));
  }

  bool forward;
  const Operand& source;
  int64_t channels, group_sources, group_results;
  int width, depth;  // the channels of the result, and of its group's source, taken at once
};

/// The weights as [window element, source in the group, result], so that they load along channels
/// like all else.
Operand transpose_weights(const Grouped& conv, const Gather& gather, Lowering& lowering) {
  const Dims sizes = {conv.elements(), gather.group_sources, conv.window.groups,
                      gather.group_results};
  Operand transposed = lowering.scratch(conv.w.dtype, sizes);
  const int64_t per_output = conv.elements() * conv.inputs();
  const Dims strides = {conv.inputs(), gather.forward ? 1 : per_output, conv.outputs() * per_output,
                        gather.forward ? per_output : 1};
  KernelBuilder b(lowering, default_threads(lowering.capabilities));
  const auto size = static_cast<int>(size_of(conv.w.dtype));
  b.when(b.global_id() < b.size(sizes.product()), [&] {
    const Value index = dot(b.unraveller(sizes)(b.global_id()), b.strides(strides), b.u32(0));
    const Value bits = b.load(b.pointer(conv.w), index, size, size);
    b.store(b.pointer(transposed), b.global_id(), size, size, bits);
  });
  b.launch(ceil_div(sizes.product(), b.threads()), 2.0 * conv.w.bytes());
  return transposed;
}

/// A thread takes a few channels of a block of pixels.
void lower_gather(const Grouped& conv, const Program& program, const Config& config,
                  Lowering& lowering) {
  const Gather gather(conv, config);
  const Operand weights = transpose_weights(conv, gather, lowering);
  const int64_t channels = gather.channels;
  const int width = gather.width, depth = gather.depth;

  KernelBuilder b(lowering, std::min(kThreads, default_threads(lowering.capabilities)));
  const Stencil stencil(b, conv.geometry(),
                        gather.forward ? Direction::Forward : Direction::Backward, config.pixels);
  const Epilogue epilogue(b, program);
  const int64_t items = stencil.blocks() * (channels / width);
  b.when(b.global_id() < b.size(items), [&] {
    const auto [number, vector] = b.divisor(channels / width).divide(b.global_id());
    const Stencil::Block block = stencil.block(number);
    const std::vector<Stencil::Pixel> results = stencil.results(block);
    const Value channel = vector * width, result_channels = b.size(channels);
    const Value group = b.divisor(gather.group_results).divide(channel).quotient;
    const Value sources = b.stride(gather.group_sources);
    const auto totals = variables(results.size() * width, b.constant(value_type(weights.dtype), 0));

    const auto gather_from = [&](Value first) {
      const auto read = reader_of(b, gather.source, group * sources + first,
                                  conv.is_one_to_one() ? width : depth);
      std::map<std::pair<int, int>, Values> loaded;  // weights, by their element's id and source
      stencil.for_each_tap(block, [&](const Stencil::Tap& tap) {
        const Values values = read(tap.source);
        for (const auto& [result, element] : tap.uses) {
          for (int i = 0; i < depth; ++i) {
            Values& factors = loaded[{element.id(), i}];
            if (factors.empty()) {
              const Value index = (element * sources + first + i) * result_channels + channel;
              factors = load_elements(b, b.pointer(weights), index, weights.dtype, width);
            }
            accumulate(totals, result, conv.is_one_to_one() ? values : Values(width, values[i]),
                       factors);
          }
        }
      });
    };
    depth == gather.group_sources ? gather_from(b.u32(0)) : b.loop(0, sources, depth, gather_from);

    const int piece = std::min(width, epilogue.width());
    std::vector<Epilogue::Results> batch;
    for (int i = 0; i < totals.size(); i += piece) {
      const Stencil::Pixel& pixel = results[i / width];
      batch.push_back({pixel.index * result_channels + channel + i % width,
                       values_of(std::span(totals).subspan(i, piece)), pixel.valid});
      if (batch.size() == epilogue.batch() || i + piece == totals.size())
        epilogue(std::exchange(batch, {}));
    }
  });
  b.launch(ceil_div(items, b.threads()), gather.source.bytes() + bytes_moved(program),
           conv.flops());
}

/// How the weight gradient is shared out. It has a window for each pair of a channel of y and one
/// of that group's inputs. A workgroup takes a part of the pixels, a slice of the pairs, and either
/// all elements of a small window or one of a large one. Its threads form rows, each of which spans
/// the slice and takes its own pixels.
struct WeightSplit {
  WeightSplit(const Grouped& conv, const Config& config, const Stencil& stencil,
              const KernelBuilder& b) {
    constexpr int kMostTotals = 100;  // that a thread keeps in registers
    constexpr int64_t kLongestRow = 32, kFewestSteps = 4, kMostSteps = 4096;
    elements = stencil.unrolled() ? static_cast<int>(conv.elements()) : 1;
    // Their gradients and inputs take twice as many registers again.
    const int totals = std::min(kMostTotals, start_of(b.capabilities(), false).registers / 3);
    const int widest = std::bit_floor<unsigned>(std::clamp(totals / elements, 1, config.lanes));
    if (conv.is_one_to_one()) {
      width = x_width = y_width = std::min(widest, channel_width({&conv.x, &conv.y}));
    } else {
      x_width = power_of_two_in(conv.inputs(), std::min(widest, channel_width({&conv.x})));
      const int room = x_width == conv.inputs() ? widest / x_width : 1;
      y_width = power_of_two_in(conv.outputs(), std::min(room, channel_width({&conv.y})));
      width = x_width * y_width;
    }
    const int64_t vectors = conv.y_channels() * conv.inputs() / width;
    slices = ceil_div(vectors, std::min<int64_t>(kLongestRow, b.threads() / width));
    row_length = ceil_div(vectors, slices);
    rows = b.threads() / row_length;
    groups_per_part = slices * (conv.elements() / elements);
    const int64_t wanted = ceil_div(saturating_threads(b.capabilities()),
                                    config.sparsity * b.threads() * groups_per_part);
    blocks_per_part =
        rows * std::clamp(ceil_div(stencil.blocks(), rows * wanted), kFewestSteps, kMostSteps);
    parts = ceil_div(stencil.blocks(), blocks_per_part);
  }

  int elements;
  int width, x_width, y_width;  // a thread's pairs, and the channels that they are made of
  int64_t slices, row_length, rows, groups_per_part, blocks_per_part, parts;
};

void lower_weight_gradient(const Grouped& conv, const Program& program, const Config& config,
                           Lowering& lowering) {
  KernelBuilder b(lowering, std::min(kThreads, default_threads(lowering.capabilities)));
  const Stencil stencil(b, conv.geometry(), Direction::Forward, config.pixels);
  const WeightSplit split(conv, config, stencil, b);
  const int width = split.width;
  const Operand partials =
      lowering.scratch(compute_type(conv.x.dtype), {split.parts, conv.w.layout.numel()});
  const Value zero = b.constant(value_type(partials.dtype), 0);

  const Values group =
      b.unraveller({split.parts, conv.elements() / split.elements, split.slices})(b.group_id());
  const Value part = group[0], first_element = group[1];
  const auto [row, column] = b.divisor(split.row_length).divide(b.thread_id());
  const Value rows = b.size(split.rows), pairs = b.size(conv.y_channels() * conv.inputs());
  const Value slice_size = b.size(split.row_length * width), first_pair = group[2] * slice_size;
  const Value pair = first_pair + column * width, inputs = b.stride(conv.inputs());
  const Divisor by_inputs = b.divisor(conv.inputs());

  const auto [y_channel, input] = by_inputs.divide(pair);
  const Value x_channel = b.divisor(conv.outputs()).divide(y_channel).quotient * inputs + input;
  const auto x_reader = reader_of(b, conv.x, x_channel, split.x_width);
  const auto y_reader = reader_of(b, conv.y, y_channel, split.y_width);
  // One value for each pair, of which `run` in a row share a channel.
  const auto for_pairs = [&](const Values& channels, int run) {
    Values values(width);
    for (int i = 0; i < width; ++i) values[i] = channels[i / run % channels.size()];
    return values;
  };
  const auto read_x = [&](const Stencil::Pixel& pixel) { return for_pairs(x_reader(pixel), 1); };

  const auto totals = variables(split.elements * width, zero);
  const Value part_size = b.size(split.blocks_per_part), start = part * part_size;
  const Value end = min(start + part_size, b.size(stencil.blocks()));
  b.loop(start + row, select((row < rows) & (pair < pairs), end, 0), rows, [&](Value number) {
    const Stencil::Block block = stencil.block(number);
    std::vector<Values> gradients;
    const std::vector<Stencil::Pixel> pixels = stencil.results(block);
    const bool overhangs =
        stencil.blocks() * std::ssize(pixels) * conv.y_channels() != conv.y.layout.numel();
    gradients.reserve(pixels.size());
    for (const Stencil::Pixel& pixel : pixels) {
      gradients.push_back(for_pairs(y_reader(pixel), width / split.y_width));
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

  // For each element in turn, one thread for each pair sums the rows.
  const ir::Shared shared = b.shared(zero.type(), b.threads() * width);
  const Value own_pair = first_pair + b.thread_id();
  const Divisor::Result own = by_inputs.divide(own_pair);
  const Value index = part * b.size(conv.w.layout.numel()) + own.remainder +
                      (own.quotient * b.size(conv.elements()) + first_element) * inputs;
  for (int element = 0; element < split.elements; ++element) {
    for (int i = 0; i < width; ++i) {
      shared.store(b.thread_id() * width + i, totals[element * width + i].get());
    }
    b.barrier();
    b.when((b.thread_id() < slice_size) & (own_pair < pairs), [&] {
      const Variable sum(zero);
      b.loop(b.thread_id(), rows * slice_size, slice_size,
             [&](Value i) { sum.set(sum.get() + shared.load(i)); });
      store_elements(b, b.pointer(partials), index + inputs * element, partials.dtype, {sum.get()});
    });
    b.barrier();
  }
  b.launch(split.parts * split.groups_per_part, conv.x.bytes() + conv.y.bytes(), conv.flops());
  lower_epilogue_of_sum(program, partials, lowering);
}

}  // namespace

bool has_small_groups(const Node& node) {
  const PrimitiveKind kind = node.primitive.kind;
  if (kind < PrimitiveKind::Conv || kind > PrimitiveKind::ConvWeightGrad) return false;
  const Grouped conv(node);
  return conv.window.groups > 1 && (conv.inputs() == 1 || (conv.inputs() <= kMostGroupInputs &&
                                                           conv.outputs() <= kMostGroupOutputs));
}

std::vector<Candidate> small_group_candidates(const Task& task, const Capabilities& capabilities) {
  const Node& node = *task.anchor;
  if (node.primitive.kind == PrimitiveKind::ConvWeightGrad) {
    return {{4, 8, 1}, {4, 8, 3}, {4, 4, 2}, {8, 4, 2}};
  }
  std::vector<Candidate> all = {{4, 8}, {8, 4}, {4, 4}, {1, 4}};
  // The sources of a large window's block fill the registers.
  if (Grouped(node).elements() > 25) std::swap(all[0], all[1]);
  if (node.outputs[0].layout.numel() >= 4 * saturating_threads(capabilities)) return all;
  // A small convolution takes as long as one of its threads does. The tuner would not see that an
  // epilogue's reads wait once for each pixel of a block.
  std::ranges::reverse(all);
  if (task.program && std::ranges::any_of(task.program->steps, &Step::has_operand)) all.resize(1);
  return all;
}

void lower_small_groups(const Node& node, const Program& epilogue, const Candidate& candidate,
                        Lowering& lowering) {
  const Grouped conv(node);
  const Config config{candidate[0], candidate[1], candidate[2]};
  conv.kind == PrimitiveKind::ConvWeightGrad
      ? lower_weight_gradient(conv, epilogue, config, lowering)
      : lower_gather(conv, epilogue, config, lowering);
}

}  // namespace anydnn::kernels
