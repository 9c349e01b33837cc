#include "kernels/attention/attention.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "core/integers.h"
#include "kernels/attention/layout.h"
#include "kernels/scalar/elements.h"
#include "kernels/scalar/maths.h"
#include "kernels/tile/stager.h"

namespace anydnn::kernels {
namespace {

using Combine = Tiles::Combine;

/// A score may pass its row's highest so far by this much before the row's sums are rescaled. Most
/// blocks then need no reduction along rows.
constexpr double kHeadroom = 2.5;

/// The operands of Attention or AttentionGrad, by name.
struct Operands {
  explicit Operands(const Node& node)
      : gradient(node.primitive.kind == PrimitiveKind::AttentionGrad),
        inputs(std::span(node.inputs).subspan(gradient ? kAttentionGradInputs : 0)),
        out_gradient(node.inputs[0]),
        statistics(std::span(node.inputs).subspan(1, 3)) {}

  const bool gradient;
  const std::span<const Operand> inputs;
  const Operand &q = inputs[0], &k = inputs[1], &v = inputs[2];
  const Operand &scale = inputs[3], &dropout = inputs[4], &random_key = inputs[5];
  const Operand* mask = inputs.size() > 6 ? &inputs[6] : nullptr;
  const Operand& out_gradient;
  const std::span<const Operand> statistics;

  const int64_t batches = q.layout.sizes[0], heads = q.layout.sizes[1];
  const int64_t key_heads = k.layout.sizes[1], heads_per_key = heads / key_heads;
  const int64_t queries = q.layout.sizes[2], keys = k.layout.sizes[2];
};

/// [B, H, L, D] as matrices [L, D], or [B, H, L] as matrices [1, L].
MatrixView matrices_of(const Operand& operand) {
  const auto& [sizes, strides, offset] = operand.layout;
  MatrixView view{operand, {{sizes[0], strides[0]}, {sizes[1], strides[1]}}};
  if (sizes.size() == 4) view.rows = {{sizes[2], strides[2]}};
  view.columns = {{sizes.back(), strides.back()}};
  return view.simplified();
}

class AttentionKernel {
 public:
  AttentionKernel(const Node& node, const AttentionLayout& layout, Lowering& lowering)
      : node_(node),
        in_(node),
        layout_(layout),
        format_(layout.format),
        rows_(layout.config.team_rows),
        columns_(layout.config.streamed_rows),
        owns_keys_(layout.pass == AttentionPass::KeyGradient),
        // A float mask may hold the lowest finite number, which must not be scaled up.
        unit_(in_.mask && in_.mask->dtype != DType::Bool ? 1 : std::numbers::log2e),
        b_(lowering, layout.threads, layout.format.pinned),
        tiles_(Tiles::make(b_, format_)),
        shared_(b_.shared(Type::Words4, layout.end)),
        queries_(b_.size(in_.queries)),
        keys_(b_.size(in_.keys)),
        scale_(b_.scalar(in_.scale)),
        team_start_(tiles_->team_id() * rows_) {
    // Under a causal mask, the blocks with the most work start first.
    const auto [block, head] = b_.any_divisor(own_heads()).divide(b_.group_id());
    own_head_ = head;
    own_start_ = (owns_keys_ ? block : b_.size(own_blocks() - 1) - block) * layout.own_rows;
    if (in_.mask) {
      mask_ = b_.pointer(*in_.mask);
      mask_strides_ = b_.strides(in_.mask->layout.strides);
      heads_ = b_.divisor(in_.heads);
    }
    if (node.primitive.dropout) {
      dropout_ = b_.scalar(in_.dropout);
      random_key_ = b_.scalar(in_.random_key);
    }
    b_.loop(b_.thread_id() * 4, layout.counted(), b_.threads() * 4, [&](Value first) {
      const Value number = convert(first, Type::F32);
      vector_at(layout.counting)
          .store(b_, b_.u32(0), first, {number, number + 1, number + 2, number + 3});
    });
  }

  Launch& build() {
    load_own(0, owns_keys_ ? in_.k : in_.q);
    if (in_.gradient) load_own(1, owns_keys_ ? in_.v : in_.out_gradient);
    if (layout_.pass == AttentionPass::QueryGradient) {
      const std::vector<Stager> stagers = statistics_stagers();
      for (const Stager& stager : stagers) stager.fetch(own_head_, b_.u32(0), own_start_);
      commit_statistics(stagers);
    }
    in_.gradient ? gradient() : forward();
    const auto sizes = static_cast<double>(in_.k.layout.sizes[3] + in_.v.layout.sizes[3]);
    const double flops =
        (in_.gradient ? 4 : 2) * sizes * in_.batches * in_.heads * in_.queries * in_.keys;
    return b_.launch(own_heads() * own_blocks(), static_cast<double>(in_.q.bytes()), flops);
  }

 private:
  /// A block of the streamed sequence.
  struct Step {
    Value query_head;  // counted through all batches
    Value first;
  };

  int64_t own_heads() const { return in_.batches * (owns_keys_ ? in_.key_heads : in_.heads); }
  int64_t own_blocks() const {
    return ceil_div(owns_keys_ ? in_.keys : in_.queries, layout_.own_rows);
  }

  SharedMatrix input_at(int start, int side) {
    return format_.matrix(shared_, b_.u32(start), layout_.widths[side], format_.input);
  }
  SharedMatrix vector_at(int start) { return {shared_, b_.u32(start)}; }
  SharedMatrix scratch() {
    return format_.matrix(shared_, tiles_->team_id() * layout_.scratch_packs + layout_.scratch,
                          format_.n, format_.accumulator);
  }

  Stager stager_of(const Operand& operand, int rows, int side) {
    const int width = layout_.widths[side];
    return {b_, matrices_of(operand), {rows, false}, {width, width != operand.layout.sizes[3]}};
  }
  /// Stages every statistic for a block of queries, one by one, so that any length will do.
  std::vector<Stager> statistics_stagers() {
    std::vector<Stager> stagers;
    stagers.reserve(in_.statistics.size());
    for (const Operand& statistic : in_.statistics) {
      stagers.push_back({b_, matrices_of(statistic), {1, false}, {layout_.queries(), false}, 1});
    }
    return stagers;
  }
  void commit_statistics(const std::vector<Stager>& stagers) {
    for (size_t i = 0; i < stagers.size(); ++i) stagers[i].commit(vector_at(layout_.statistics[i]));
  }

  void load_own(int side, const Operand& operand) {
    const Stager stager = stager_of(operand, layout_.own_rows, side);
    stager.fetch(own_head_, own_start_, b_.u32(0));
    own_[side] = {input_at(layout_.own[side], side), team_start_};
    stager.commit(own_[side].matrix);
    if (layout_.config.holds_own) {
      b_.barrier();
      own_[side] = tiles_->hold(own_[side], rows_, layout_.widths[side]);
      b_.barrier();
    }
  }

  /// Brings each block of the other sequence into shared memory, and visits it.
  void stream(const std::function<void(const Step&)>& visit) {
    const bool causal = node_.primitive.causal;
    Value first = b_.u32(0), end = owns_keys_ ? queries_ : keys_;
    if (causal && owns_keys_) first = own_start_ / columns_ * columns_;
    if (causal && !owns_keys_) end = min(end, own_start_ + layout_.own_rows);

    std::vector<Stager> inputs;
    inputs.push_back(stager_of(owns_keys_ ? in_.q : in_.k, columns_, 0));
    inputs.push_back(stager_of(owns_keys_ ? in_.out_gradient : in_.v, columns_, 1));
    const std::vector<Stager> statistics =
        owns_keys_ ? statistics_stagers() : std::vector<Stager>();
    auto sweep = [&](Value head, Value query_head) {
      auto fetch = [&](Value start) {
        for (const Stager& stager : inputs) stager.fetch(head, start, b_.u32(0));
        for (const Stager& stager : statistics) stager.fetch(head, b_.u32(0), start);
      };
      fetch(first);
      auto step = [&](Value start) {
        for (int side = 0; side < 2; ++side) {
          inputs[side].commit(input_at(layout_.streamed[side], side));
        }
        commit_statistics(statistics);
        b_.barrier();
        b_.when(start + columns_ < end, [&] { fetch(start + columns_); });
        visit({query_head, start});
        b_.barrier();
      };
      b_.loop(first, end, columns_, step, 1);
    };
    if (owns_keys_) {
      const Value count = b_.stride(in_.heads_per_key);
      b_.loop(own_head_ * count, (own_head_ + 1) * count, 1,
              [&](Value head) { sweep(head, head); });
    } else {
      sweep(b_.divisor(in_.heads_per_key).divide(own_head_).quotient, own_head_);
    }
    b_.barrier();
  }

  /// Own rows times streamed rows: scores on side 0, gradients of the weights on side 1.
  Tile correlate(int side) {
    return tiles_->multiply_add(tiles_->filled(rows_, columns_, 0), own_[side],
                                {input_at(layout_.streamed[side], side), b_.u32(0)},
                                layout_.widths[side]);
  }

  /// sum + weights times the streamed matrix of `side`.
  Tile mix(const Tile& sum, const Tile& weights, int side) {
    const SharedMatrix home =
        format_.matrix(shared_, tiles_->team_id() * layout_.weights_packs + layout_.weights,
                       columns_, format_.input);
    return tiles_->multiply_add(sum, tiles_->as_factor(weights, scratch(), home),
                                {input_at(layout_.streamed[side], side), b_.u32(0), false},
                                columns_);
  }

  /// Maps a tile of scores with the query and key of each.
  Tile map_places(const Tile& tile, const Step& step,
                  const std::function<Value(Value score, Value query, Value key)>& function) {
    const SharedMatrix counting = vector_at(layout_.counting);
    return tiles_->map({tile, tiles_->broadcast(counting, b_.u32(0), rows_, true),
                        tiles_->broadcast(counting, b_.u32(0), columns_, false)},
                       [&](const Values& x) {
                         const Value own = own_start_ + team_start_ + convert(x[1], Type::U32);
                         const Value other = step.first + convert(x[2], Type::U32);
                         return owns_keys_ ? function(x[0], other, own)
                                           : function(x[0], own, other);
                       });
  }

  Value apply_mask(Value score, Value head, Value query, Value key) {
    const auto [batch, inner_head] = heads_->divide(head);
    const Values place = {batch, inner_head, min(query, queries_ - 1), min(key, keys_ - 1)};
    const Value entry =
        load_element(b_, mask_, dot(place, mask_strides_, b_.u32(0)), in_.mask->dtype);
    return entry.type() == Type::Bool ? select(entry, score, -INFINITY)
                                      : score + convert(entry, Type::F32);
  }

  /// Scaled and masked scores, times `unit_`.
  Tile logits(const Step& step) {
    const Value factor = scale_ * unit_;
    const TileVariable scores(
        tiles_->map({correlate(0)}, [&](const Values& x) { return x[0] * factor; }));
    Value masked =
        b_.boolean(in_.mask != nullptr) | (step.first + columns_ > (owns_keys_ ? queries_ : keys_));
    if (node_.primitive.causal) {
      masked = masked | (owns_keys_ ? own_start_ + layout_.own_rows > step.first + 1
                                    : step.first + columns_ > own_start_ + 1);
    }
    b_.when(masked, [&] {
      scores.set(map_places(scores.get(), step, [&](Value score, Value query, Value key) {
        Value visible = owns_keys_ ? query < queries_ : key < keys_;
        if (node_.primitive.causal) visible = visible & (key <= query);
        if (in_.mask) score = apply_mask(score, step.query_head, query, key);
        return select(visible, score, -INFINITY);
      }));
    });
    return scores.get();
  }

  Value exponential(Value logit) const {
    return unary(ir::Op::Exp2, unit_ == 1 ? logit * std::numbers::log2e : logit);
  }

  /// What dropout multiplies each weight by.
  Tile dropout_factors(const Step& step) {
    const Value kept = 1 / (1 - dropout_);
    auto wide = [](Value number) { return convert(number, Type::I64); };
    return map_places(tiles_->filled(rows_, columns_, 0), step, [&](Value, Value query, Value key) {
      const Value index =
          (wide(step.query_head) * wide(queries_) + wide(query)) * wide(keys_) + wide(key);
      return select(apply(MapOp::RandomUniform, {index, random_key_}) >= dropout_, kept, 0);
    });
  }

  Tile product(const Tile& a, const Tile& b) const {
    return tiles_->map({a, b}, [](const Values& x) { return x[0] * x[1]; });
  }

  void write(const Tile& tile, const Operand& target) {
    const MatrixView view = matrices_of(target);
    const bool is_vector = target.layout.rank() == 3;  // then every column holds the same
    const Value pointer = b_.pointer(target), start = Indexer(b_, view.batch)(own_head_).offset;
    const Value row_stride = b_.stride(target.layout.strides[2]);
    const Value width = is_vector ? b_.u32(1) : b_.size(target.layout.sizes[3]);
    const int run = is_vector ? 1 : view.run_length(per_pack(target.dtype));
    tiles_->drain(tile, scratch(), format_.n, run, 1, [&](std::span<const Tiles::Run> runs) {
      const Value row = own_start_ + team_start_ + runs[0].row, column = runs[0].column;
      b_.when((row < (owns_keys_ ? keys_ : queries_)) & (column < width), [&] {
        store_elements(b_, pointer, start + row * row_stride + column, target.dtype,
                       runs[0].elements);
      });
    });
  }

  void forward() {
    const TileVariable out(tiles_->filled(rows_, layout_.widths[1], 0));
    // What each row's scores are counted from. It starts finite, so that hidden ones weigh 0.
    const TileVariable highest(tiles_->filled(rows_, format_.n, -FLT_MAX));
    const TileVariable totals(tiles_->filled(rows_, format_.n, 0));  // summed along rows at the end
    // Dropout's factor needs all the range that a 16-bit weight has.
    const double headroom = node_.primitive.dropout ? 0 : kHeadroom * unit_;
    auto weight = [&](const Values& x) { return exponential(x[0] - x[1]); };
    stream([&](const Step& step) {
      const Tile scores = logits(step), before = highest.get();
      const Tile tops = tiles_->fold_columns(scores, Combine::Max);
      const Tile excess =
          tiles_->map({tops, before}, [&](const Values& x) { return x[0] - x[1] - headroom; });
      b_.when(tiles_->may_be_positive(excess), [&] {
        highest.set(tiles_->map({before, tiles_->reduce_rows(tops, Combine::Max, scratch())},
                                [](const Values& x) { return max(x[0], x[1]); }));
        const Tile decay = tiles_->map({before, highest.get()}, weight);
        totals.set(product(totals.get(), decay));
        out.set(product(out.get(), decay));
      });
      Tile weights = tiles_->map({scores, highest.get()}, weight);
      totals.set(tiles_->map({totals.get(), tiles_->fold_columns(weights, Combine::Sum)},
                             [](const Values& x) { return x[0] + x[1]; }));
      if (node_.primitive.dropout) weights = product(weights, dropout_factors(step));
      out.set(mix(out.get(), weights, 1));
    });
    const Tile total = tiles_->reduce_rows(totals.get(), Combine::Sum, scratch());
    write(tiles_->map({out.get(), total},
                      [](const Values& x) { return select(x[1] == 0, 0, x[0] / x[1]); }),
          node_.outputs[0]);
    const Tile log_total =
        tiles_->map({total}, [](const Values& x) { return apply(MapOp::Log, {x[0]}); });
    const Tile rounded = tiles_->map({highest.get(), log_total}, [&](const Values& x) {
      return select(x[1] == -INFINITY, INFINITY, x[0] * (1 / unit_) + x[1]);
    });
    write(rounded, node_.outputs[1]);
    write(tiles_->map({highest.get(), log_total, rounded},
                      [&](const Values& x) {
                        const Value gap = exact_sub(x[0], exact_mul(x[2], unit_));
                        return select(x[1] == -INFINITY, 0, gap * (1 / unit_) + x[1]);
                      }),
          node_.outputs[2]);
  }

  void gradient() {
    const TileVariable first(tiles_->filled(rows_, layout_.widths[0], 0));  // of queries or keys
    const TileVariable values(tiles_->filled(rows_, owns_keys_ ? layout_.widths[1] : 0, 0));
    stream([&](const Step& step) {
      auto statistic = [&](int which) {
        return tiles_->broadcast(vector_at(layout_.statistics[which]),
                                 owns_keys_ ? b_.u32(0) : team_start_,
                                 owns_keys_ ? columns_ : rows_, !owns_keys_);
      };
      auto in_units = [&](const Values& x) { return exact_mul(x[0], unit_); };
      const Tile weights = tiles_->map(
          {logits(step), tiles_->map({statistic(0)}, in_units),
           tiles_->map({statistic(1)}, in_units)},
          [&](const Values& x) { return exponential(exact_sub(exact_sub(x[0], x[1]), x[2])); });
      Tile kept = weights, pulls = correlate(1);
      if (node_.primitive.dropout) {
        const Tile factors = dropout_factors(step);
        kept = product(kept, factors);
        pulls = product(pulls, factors);
      }
      if (owns_keys_) values.set(mix(values.get(), kept, 1));
      first.set(mix(first.get(),
                    tiles_->map({weights, pulls, statistic(2)},
                                [](const Values& x) { return x[0] * (x[1] - x[2]); }),
                    0));
    });
    write(tiles_->map({first.get()}, [&](const Values& x) { return x[0] * scale_; }),
          node_.outputs[owns_keys_ ? 1 : 0]);
    if (owns_keys_) write(values.get(), node_.outputs[2]);
  }

  const Node& node_;
  const Operands in_;
  const AttentionLayout& layout_;
  const TileFormat& format_;
  const int rows_, columns_;  // of a team's scores
  const bool owns_keys_;
  const double unit_;
  KernelBuilder b_;
  const std::unique_ptr<Tiles> tiles_;
  const ir::Shared shared_;
  const Value queries_, keys_, scale_, team_start_;
  Value own_head_, own_start_, mask_, dropout_, random_key_;
  std::array<Factor, 2> own_;
  Values mask_strides_;
  std::optional<Divisor> heads_;
};

}  // namespace

void lower_attention(const Node& node, const Candidate& candidate, Lowering& lowering) {
  const Operands in(node);
  auto build = [&](AttentionPass pass) -> Launch& {
    const AttentionLayout layout(std::bit_cast<AttentionConfig>(candidate), pass, in.q.dtype,
                                 in.k.layout.sizes[3], in.v.layout.sizes[3], lowering.capabilities);
    return AttentionKernel(node, layout, lowering).build();
  };
  build(in.gradient ? AttentionPass::KeyGradient : AttentionPass::Forward);
  if (in.gradient) build(AttentionPass::QueryGradient).waits = false;
}

}  // namespace anydnn::kernels
