// Attention over blocks of queries and keys. Only one block of scores exists at a time.
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/anchors.h"
#include "backends/cpu/product.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

constexpr int64_t kQueryBlock = 144, kKeyBlock = 192;
constexpr int64_t kBlockSize = kQueryBlock * kKeyBlock;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// One head of a [B, heads, L, ...] operand. Without a fourth axis it has one column.
Matrix head_of(const Operand& operand, const Arguments& arguments, int64_t batch, int64_t head) {
  const Layout& layout = operand.layout;
  const int64_t start = batch * layout.strides[0] + head * layout.strides[1];
  return {address_of(operand, arguments) + start * size_of(operand.dtype), operand.dtype,
          Walk(layout, 2, 3), Walk(layout, 3, layout.rank())};
}

void write_rows(const Matrix& target, Range rows, const float* values) {
  write_narrowed(const_cast<std::byte*>(target.data),
                 {target.rows, rows, target.columns, target.columns.all()}, target.type, values);
}

/// The inputs that both directions share.
struct Inputs {
  Inputs(const Primitive& primitive, std::span<const Operand> operands, const Arguments& arguments)
      : primitive(primitive),
        arguments(arguments),
        q(operands[0]),
        k(operands[1]),
        v(operands[2]),
        mask(operands.size() > 6 ? &operands[6] : nullptr),
        scale(real(operands[3])),
        dropout(real(operands[4])),
        random_key(arguments.scalars[operands[5].slot]) {}

  float real(const Operand& scalar) const {
    return std::bit_cast<float>(static_cast<uint32_t>(arguments.scalars[scalar.slot]));
  }

  const Primitive& primitive;
  const Arguments& arguments;
  const Operand &q, &k, &v;
  const Operand* mask;
  const float scale, dropout;
  const uint64_t random_key;
  const int64_t batches = q.layout.sizes[0], heads = q.layout.sizes[1], groups = k.layout.sizes[1];
  const int64_t queries = q.layout.sizes[2], keys = k.layout.sizes[2];
  const int64_t key_size = k.layout.sizes[3], value_size = v.layout.sizes[3];
};

/// A block of one head's queries, and what it sees of the keys.
class QueryBlock {
 public:
  QueryBlock(const Inputs& in, int64_t batch, int64_t head, int64_t first)
      : rows(Range{0, in.queries}.part(first, kQueryBlock)),
        q(head_of(in.q, in.arguments, batch, head)),
        k(head_of(in.k, in.arguments, batch, head / (in.heads / in.groups))),
        v(head_of(in.v, in.arguments, batch, head / (in.heads / in.groups))),
        first_row((batch * in.heads + head) * in.queries + first),
        in_(in),
        batch_(batch),
        head_(head) {}

  template <typename Visit>
  void for_each_key_block(const Visit& visit) const {
    const Range seen{0, in_.primitive.causal ? std::min(in_.keys, rows.end()) : in_.keys};
    for (int64_t first = 0; first < seen.count; first += kKeyBlock) {
      visit(seen.part(first, kKeyBlock));
    }
  }

  /// Scaled and masked.
  void compute_scores(Range keys, float* scores) const {
    multiply_tile(q, k.transposed(), {rows, q.columns.all(), keys}, scores, keys.count);
    simd::shift_and_scale(scores, rows.count * keys.count, 0, in_.scale);
    if (in_.mask) apply_mask(keys, scores);
    for (int64_t i = 0; i < rows.count && in_.primitive.causal; ++i) {
      const int64_t seen = std::clamp<int64_t>(rows.first + i + 1 - keys.first, 0, keys.count);
      std::fill(scores + i * keys.count + seen, scores + (i + 1) * keys.count, -kInfinity);
    }
  }

  /// What dropout multiplies each weight by.
  void compute_dropout(Range keys, float* factors) const {
    const MapKernel uniform = map_kernel(MapOp::RandomUniform, DType::Int64);
    const float threshold = in_.dropout;
    const float choices[] = {0, 1 / (1 - threshold)};
    uint64_t counters[kKeyBlock], random_keys[kKeyBlock];
    std::fill_n(random_keys, keys.count, in_.random_key);
    for (int64_t i = 0; i < rows.count; ++i, factors += keys.count) {
      const int64_t start = (first_row + i) * in_.keys + keys.first;
      for (int64_t j = 0; j < keys.count; ++j) counters[j] = start + j;
      uniform(factors, counters, random_keys, nullptr, keys.count);
      for (int64_t j = 0; j < keys.count; ++j) factors[j] = choices[factors[j] >= threshold];
    }
  }

  const Range rows;
  const Matrix q, k, v;
  const int64_t first_row;  // counted through [B, H, Lq]

 private:
  void apply_mask(Range keys, float* scores) const {
    const Matrix mask = head_of(*in_.mask, in_.arguments, batch_, head_);
    const int64_t count = rows.count * keys.count;
    const Scratch values(count * held_bytes(mask.type)), other(count * sizeof(float));
    read_widened(mask.data, {mask.rows, rows, mask.columns, keys}, mask.type, values.data(),
                 keys.count);
    if (mask.type == DType::Bool) {
      simd::copy_kernel(sizeof(float))(other.data(), {0, 1}, &kMasked, {0, 0}, 1, count);
      return map_kernel(MapOp::Where, DType::Float32)(scores, values.data(), scores, other.data(),
                                                      count);
    }
    const MapKernel cast = cast_kernel(compute_type(mask.type), DType::Float32);
    if (cast) cast(other.data(), values.data(), nullptr, nullptr, count);
    map_kernel(MapOp::Add, DType::Float32)(scores, scores, (cast ? other : values).data(), nullptr,
                                           count);
  }

  static constexpr float kMasked = -kInfinity;

  const Inputs& in_;
  int64_t batch_, head_;
};

Matrix dense_matrix(const float* values, Range rows, Range columns) {
  return {reinterpret_cast<const std::byte*>(values), DType::Float32,
          Walk(rows.count, columns.count), Walk(columns.count, 1)};
}

/// out += weights times the `rows` of `other`.
void add_weighted(const Matrix& weights, Matrix other, Range rows, float* out) {
  other.data += other.rows.offset(rows.first) * size_of(other.type);
  multiply_tile(weights, other, {weights.rows.all(), {0, rows.count}, other.columns.all()}, out,
                other.columns.count(), true);
}

void multiply_in_place(float* values, const float* factors, int64_t count) {
  map_kernel(MapOp::Mul, DType::Float32)(values, values, factors, nullptr, count);
}

/// The softmax runs along: what is summed so far shrinks whenever a row's maximum grows.
void attend(const Node& node, const Inputs& in, int64_t batch, int64_t head, int64_t first) {
  const QueryBlock block(in, batch, head, first);
  const int64_t height = block.rows.count, width = in.value_size;
  const Scratch scratch((2 * kBlockSize + height * width) * sizeof(float));
  float *scores = scratch.data<float>(), *factors = scores + kBlockSize,
        *out = factors + kBlockSize;
  std::fill_n(out, height * width, 0.0f);
  double maxima[kQueryBlock];
  float shifts[kQueryBlock], remainders[kQueryBlock], sums[kQueryBlock] = {};
  std::fill_n(maxima, height, -kInfinity);
  std::fill_n(shifts, height, -kInfinity);
  block.for_each_key_block([&](Range keys) {
    block.compute_scores(keys, scores);
    simd::reduce_kernel(ReduceOp::Max, DType::Float32, false)(maxima, scores, height, keys.count);
    for (int64_t i = 0; i < height; ++i) {
      const auto maximum = static_cast<float>(maxima[i]);
      if (maximum != shifts[i] && keys.first > 0) {
        const float shrink = std::exp(shifts[i] - maximum);
        simd::shift_and_scale(out + i * width, width, 0, shrink);
        sums[i] *= shrink;
      }
      shifts[i] = maximum;
      sums[i] += simd::shift_and_exp(scores + i * keys.count, keys.count,
                                     maximum == -kInfinity ? 0 : -maximum);
    }
    if (in.primitive.dropout) {
      block.compute_dropout(keys, factors);
      multiply_in_place(scores, factors, height * keys.count);
    }
    add_weighted(dense_matrix(scores, block.rows, keys), block.v, keys, out);
  });
  for (int64_t i = 0; i < height; ++i) {
    if (sums[i] == 0) std::fill_n(out + i * width, width, 0.0f);
    if (sums[i] != 0) simd::shift_and_scale(out + i * width, width, 0, 1 / sums[i]);
    const float log_sum = std::log(sums[i]), rounded = shifts[i] + log_sum;
    remainders[i] = sums[i] == 0 ? 0 : shifts[i] - rounded + log_sum;
    sums[i] = sums[i] == 0 ? kInfinity : rounded;
  }
  write_rows(head_of(node.outputs[0], in.arguments, batch, head), block.rows, out);
  write_rows(head_of(node.outputs[1], in.arguments, batch, head), block.rows, sums);
  write_rows(head_of(node.outputs[2], in.arguments, batch, head), block.rows, remainders);
}

/// Writes the block's dq, and adds its share to dk and dv.
void attend_backward(const Node& node, const Inputs& in, int64_t batch, int64_t head, int64_t first,
                     float* dk, float* dv) {
  const QueryBlock block(in, batch, head, first);
  const int64_t height = block.rows.count;
  const Matrix dout = head_of(node.inputs[0], in.arguments, batch, head);
  const auto per_row = [&](const Operand& operand) {
    return reinterpret_cast<const float*>(address_of(operand, in.arguments)) + block.first_row;
  };
  const float *log_sums = per_row(node.inputs[1]), *remainders = per_row(node.inputs[2]);
  const float* deltas = per_row(node.inputs[3]);
  const Scratch scratch((3 * kBlockSize + height * in.key_size) * sizeof(float));
  float *weights = scratch.data<float>(), *slopes = weights + kBlockSize;
  float *factors = slopes + kBlockSize, *dq = factors + kBlockSize;
  std::fill_n(dq, height * in.key_size, 0.0f);
  block.for_each_key_block([&](Range keys) {
    const int64_t count = height * keys.count;
    block.compute_scores(keys, weights);
    multiply_tile(dout, block.v.transposed(), {block.rows, dout.columns.all(), keys}, slopes,
                  keys.count);
    if (in.primitive.dropout) {
      block.compute_dropout(keys, factors);
      multiply_in_place(slopes, factors, count);
    }
    for (int64_t i = 0; i < height; ++i) {
      simd::shift_and_exp(weights + i * keys.count, keys.count, -log_sums[i]);
      simd::shift_and_scale(weights + i * keys.count, keys.count, 0, std::exp(-remainders[i]));
      simd::shift_and_scale(slopes + i * keys.count, keys.count, -deltas[i], in.scale);
    }
    multiply_in_place(slopes, weights, count);  // now the gradient of q times k
    if (in.primitive.dropout) multiply_in_place(weights, factors, count);
    const Matrix slope_matrix = dense_matrix(slopes, block.rows, keys);
    add_weighted(slope_matrix, block.k, keys, dq);
    add_weighted(slope_matrix.transposed(), block.q, block.rows, dk + keys.first * in.key_size);
    add_weighted(dense_matrix(weights, block.rows, keys).transposed(), dout, block.rows,
                 dv + keys.first * in.value_size);
  });
  write_rows(head_of(node.outputs[0], in.arguments, batch, head), block.rows, dq);
}

}  // namespace

void run_attention(const Node& node, const Arguments& arguments) {
  const Inputs in(node.primitive, node.inputs, arguments);
  const int64_t blocks = ceil_div(in.queries, kQueryBlock);
  const int64_t cost = std::min(in.queries, kQueryBlock) * (in.keys + 64) * 8;
  parallel_ranges(in.batches * in.heads * blocks, cost, [&](int64_t first, int64_t last) {
    for (int64_t item = first; item < last; ++item) {
      const int64_t head = item / blocks;
      attend(node, in, head / in.heads, head % in.heads, item % blocks * kQueryBlock);
    }
  });
}

void run_attention_grad(const Node& node, const Arguments& arguments) {
  const Inputs in(node.primitive, std::span(node.inputs).subspan(kAttentionGradInputs), arguments);
  const int64_t heads_per_group = in.heads / in.groups;
  // One thread owns a group's dk and dv, so that their sums have a fixed order.
  parallel_for(in.batches * in.groups, [&](int64_t item) {
    const int64_t batch = item / in.groups, group = item % in.groups;
    const int64_t count = in.keys * (in.key_size + in.value_size);
    const Scratch scratch(count * sizeof(float));
    float *dk = scratch.data<float>(), *dv = dk + in.keys * in.key_size;
    std::fill_n(dk, count, 0.0f);
    for (int64_t head = group * heads_per_group; head < (group + 1) * heads_per_group; ++head) {
      for (int64_t first = 0; first < in.queries; first += kQueryBlock) {
        attend_backward(node, in, batch, head, first, dk, dv);
      }
    }
    write_rows(head_of(node.outputs[1], arguments, batch, group), {0, in.keys}, dk);
    write_rows(head_of(node.outputs[2], arguments, batch, group), {0, in.keys}, dv);
  });
}

}  // namespace anydnn::cpu
