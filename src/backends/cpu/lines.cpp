// Primitives that work along one axis, each line on its own and in order: scatter, scan and sort.
#include <bit>

#include "backends/cpu/anchors.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

/// An operand with a row for each line along an axis.
struct Lines {
  Lines(const Operand& operand, int axis, const Arguments& arguments)
      : data(address_of(operand, arguments)), type(operand.dtype) {
    const Layout& layout = operand.layout;
    for (int i = 0; i < layout.rank(); ++i) {
      (i == axis ? along : starts).then(layout.sizes[i], layout.strides[i]);
    }
  }

  /// Along the last axis.
  Lines(const Operand& operand, const Arguments& arguments)
      : Lines(operand, operand.layout.rank() - 1, arguments) {}

  Block part(int64_t line, Range range) const { return {starts, {line, 1}, along, range}; }

  std::byte* data;
  DType type;
  Walk starts, along;
};

/// Calls put(element of out, element of the source) for every good index.
template <typename Index, typename T, typename Put>
void scatter_by(const Node& node, const Arguments& arguments, const Put& put) {
  const int axis = node.primitive.axis;
  const Lines out(node.outputs[0], axis, arguments), index(node.inputs[0], axis, arguments),
      source(node.inputs[1], axis, arguments);
  const int64_t length = index.along.count(), extent = out.along.count();
  // Lines that lie side by side advance together.
  constexpr int64_t kWidestBundle = 128;
  const int64_t width = out.along.step() == 1 ? 1 : kWidestBundle;
  const auto scatter_bundle = [&](Range lines) {
    int64_t out_starts[kWidestBundle], index_starts[kWidestBundle], source_starts[kWidestBundle];
    out.starts.list_offsets(lines, out_starts);
    index.starts.list_offsets(lines, index_starts);
    source.starts.list_offsets(lines, source_starts);
    T* const targets = reinterpret_cast<T*>(out.data);
    const int64_t step = out.along.step();
    for (int64_t i = 0; i < length; ++i) {
      const Index* indices = reinterpret_cast<const Index*>(index.data) + i * index.along.step();
      const T* values = reinterpret_cast<const T*>(source.data) + i * source.along.step();
      for (int64_t line = 0; line < lines.count; ++line) {
        const int64_t at = indices[index_starts[line]];
        if (at >= 0 && at < extent) {
          put(targets[out_starts[line] + at * step], values[source_starts[line]]);
        } else {
          report_bad_index(arguments, at, extent, node.primitive.label);
        }
      }
    }
  };
  const Range lines = index.starts.all();
  parallel_ranges(ceil_div(lines.count, width), width * length, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) scatter_bundle(lines.part(i * width, width));
  });
}

template <typename T, typename Put>
void scatter(const Node& node, const Arguments& arguments, const Put& put) {
  if (node.inputs[0].dtype == DType::Int32) return scatter_by<int32_t, T>(node, arguments, put);
  scatter_by<int64_t, T>(node, arguments, put);
}

/// Casts between compute types from `values` into `spare`; the two then change places.
void cast(std::byte*& values, std::byte*& spare, int64_t count, MapKernel kernel) {
  if (!kernel) return;
  kernel(spare, values, nullptr, nullptr, count);
  std::swap(values, spare);
}

template <typename T>
void scan(const Node& node, const Arguments& arguments) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  constexpr int64_t kChunk = 2048;
  const Lines in(node.inputs[0], arguments), out(node.outputs[0], arguments);
  const MapKernel cast_in = cast_kernel(compute_type(in.type), node.primitive.type);
  const MapKernel cast_out = cast_kernel(node.primitive.type, out.type);
  const bool multiplies = node.primitive.reduce == ReduceOp::Prod;
  parallel_ranges(in.starts.count(), in.along.count(), [&](int64_t first, int64_t last) {
    const Scratch scratch(2 * kChunk * sizeof(double));
    std::byte *values = scratch.data(), *spare = values + kChunk * sizeof(double);
    for (int64_t line = first; line < last; ++line) {
      Total total = multiplies ? 1 : 0;
      for (int64_t start = 0; start < in.along.count(); start += kChunk) {
        const Range range = in.along.all().part(start, kChunk);
        read_widened(in.data, in.part(line, range), in.type, values, range.count);
        cast(values, spare, range.count, cast_in);
        for (T& value : std::span(reinterpret_cast<T*>(values), range.count)) {
          total = multiplies ? total * value : total + value;
          value = static_cast<T>(total);
        }
        cast(values, spare, range.count, cast_out);
        write_narrowed(out.data, out.part(line, range), out.type, values);
      }
    }
  });
}

/// An unsigned number that orders as `value` does, with NaN last and both zeros equal.
template <typename T>
uint64_t sort_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (value != value) return UINT64_MAX;
    const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : double{value});
    return bits & kSign ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ kSign;
  }
}

template <typename T>
void sort(const Node& node, const Arguments& arguments) {
  const Lines in(node.inputs[0], arguments), out(node.outputs[0], arguments),
      out_positions(node.outputs[1], arguments);
  const Range all = in.along.all();
  const uint64_t flip = node.primitive.descending ? UINT64_MAX : 0;
  parallel_ranges(in.starts.count(), 16 * all.count, [&](int64_t first, int64_t last) {
    using Entry = std::pair<uint64_t, int64_t>;  // the position breaks ties, so the sort is stable
    const Scratch entry_memory(all.count * sizeof(Entry)), value_memory(2 * all.count * sizeof(T));
    auto* entries = entry_memory.data<Entry>();
    T *values = value_memory.data<T>(), *sorted = values + all.count;
    for (int64_t line = first; line < last; ++line) {
      read_widened(in.data, in.part(line, all), in.type, values, all.count);
      for (int64_t i = 0; i < all.count; ++i) entries[i] = {sort_key(values[i]) ^ flip, i};
      std::sort(entries, entries + all.count);
      auto* positions =
          reinterpret_cast<int64_t*>(out_positions.data) + out_positions.starts.offset(line);
      for (int64_t i = 0; i < all.count; ++i) {
        sorted[i] = values[entries[i].second];
        positions[i * out_positions.along.step()] = entries[i].second;
      }
      write_narrowed(out.data, out.part(line, all), out.type, sorted);
    }
  });
}

}  // namespace

void run_scatter(const Node& node, const Arguments& arguments) {
  const DType type = node.outputs[0].dtype;
  if (node.primitive.kind == PrimitiveKind::ScatterAdd) {
    return with_wrapping_type(type, [&]<typename T>(T) {
      scatter<T>(node, arguments, [](T& target, T value) { target += value; });
    });
  }
  const auto assign = [](auto& target, auto value) { target = value; };
  switch (size_of(type)) {
    case 1: return scatter<uint8_t>(node, arguments, assign);
    case 2: return scatter<uint16_t>(node, arguments, assign);
    case 4: return scatter<uint32_t>(node, arguments, assign);
    default: return scatter<uint64_t>(node, arguments, assign);
  }
}

void run_scan(const Node& node, const Arguments& arguments) {
  with_wrapping_type(node.primitive.type, [&]<typename T>(T) { scan<T>(node, arguments); });
}

void run_sort(const Node& node, const Arguments& arguments) {
  with_held_type(node.inputs[0].dtype, [&]<typename T>(T) { sort<T>(node, arguments); });
}

}  // namespace anydnn::cpu
