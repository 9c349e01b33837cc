#include "kernels/gemm/gemm.h"

#include <algorithm>
#include <bit>

#include "kernels/families.h"
#include "kernels/gemm/repack.h"
#include "kernels/program/evaluator.h"
#include "kernels/tile/stager.h"

namespace anydnn::kernels {
namespace {

constexpr int kEpilogueRegisters = 24;  // for its indices and intermediate values
constexpr int kStepCopies = 2;
constexpr int64_t kLongBatch = 4096;

/// One factor's way from its buffer to a team's registers.
class Feed {
 public:
  Feed(KernelBuilder& b, const MatrixView& view, const GemmLayout::Block& block, bool ragged_depth,
       const SharedMatrix& home, Value block_start, Value team_start)
      : along_rows_(block.depth_along_rows),
        stager_(b, along_rows_ ? view : view.transposed(),
                {block.rows, ragged_depth && !along_rows_},
                {block.columns, ragged_depth && along_rows_}),
        home_(home),
        block_start_(block_start),
        team_start_(team_start) {}

  void fetch(Value batch, Value depth) const {
    stager_.fetch(batch, along_rows_ ? block_start_ : depth, along_rows_ ? depth : block_start_);
  }
  void commit(Value buffer) const { stager_.commit(home_.moved_by(buffer)); }
  bool can_copy() const { return stager_.can_copy_to(home_); }
  void start_copy(Value batch, Value depth, Value buffer) const {
    stager_.start_copy(batch, along_rows_ ? block_start_ : depth,
                       along_rows_ ? depth : block_start_, home_.moved_by(buffer));
  }
  Factor factor(Value buffer) const { return {home_.moved_by(buffer), team_start_, along_rows_}; }

 private:
  bool along_rows_;
  Stager stager_;
  SharedMatrix home_;
  Value block_start_, team_start_;
};

class GemmKernel {
 public:
  GemmKernel(const Product& product, const GemmLayout& layout, Lowering& lowering)
      : product_(product),
        layout_(layout),
        format_(layout.format),
        b_(lowering, layout.threads, layout.format.pinned),
        tiles_(Tiles::make(b_, layout.format)),
        shared_(b_.shared(Type::Words4, layout.shared_packs)) {
    // Neighbouring workgroups sweep the smaller factor, which then stays in the cache.
    const bool sweep_n = product.n() <= product.m();
    const auto [row, inner] = divide(b_.group_id(), sweep_n ? layout.blocks_n : layout.blocks_m);
    const auto [matrix, outer] = divide(row, sweep_n ? layout.blocks_m : layout.blocks_n);
    const auto [split, batch] = divide(matrix, product.batches());
    const Value n_is_inner = b_.size(sweep_n) != 0;
    block_m_ = select(n_is_inner, outer, inner) * layout.config.m;
    block_n_ = select(n_is_inner, inner, outer) * layout.config.n;
    team_m_ = tiles_->team_id() / layout.config.teams_n * layout.team_m;
    team_n_ = tiles_->team_id() % layout.config.teams_n * layout.team_n;
    batch_ = batch;
    split_ = split;
  }

  Launch& build(const Program& epilogue) {
    write(multiply(), epilogue);
    const auto batches = static_cast<double>(product_.batches());
    const double m = product_.m(), n = product_.n(), depth = product_.depth;
    return b_.launch(product_.batches() * layout_.blocks_m * layout_.blocks_n * layout_.splits,
                     batches * ((m + n) * depth + m * n) * size_of(product_.left.operand.dtype),
                     2 * batches * m * n * depth);
  }

 private:
  /// A workgroup's walk along the depth.
  struct Sweep {
    const Feed &left, &right;
    Value first, end;
    std::function<void(Value buffer)> multiply;
  };

  Divisor::Result divide(Value index, int64_t count) { return b_.any_divisor(count).divide(index); }

  Tile multiply() {
    const int step = layout_.config.depth;
    const Value chunk = b_.size(layout_.chunk), first = split_ * chunk;
    const Value end = min(first + chunk, b_.size(product_.depth));
    const TileVariable sum(tiles_->filled(layout_.team_m, layout_.team_n, 0));
    if (product_.depth == 0) return sum.get();

    // A weight's gradient sums over a batch, whose length may change at every step.
    const bool may_vary = !layout_.left.depth_along_rows && !layout_.right.depth_along_rows &&
                          product_.depth < kLongBatch;
    const bool ragged = may_vary || product_.depth % step != 0;
    auto home = [&](int start, const GemmLayout::Block& block) {
      return format_.matrix(shared_, b_.u32(start), block.columns, format_.input);
    };
    const Feed left(b_, product_.left, layout_.left, ragged, home(0, layout_.left), block_m_,
                    team_m_);
    const Feed right(b_, product_.right, layout_.right, ragged,
                     home(layout_.left_packs, layout_.right), block_n_, team_n_);
    const Sweep sweep{
        left, right, first, end, [&](Value buffer) {
          sum.set(tiles_->multiply_add(sum.get(), left.factor(buffer), right.factor(buffer), step));
        }};
    if (layout_.config.buffers > 2 && left.can_copy() && right.can_copy()) {
      sweep_with_copies(sweep);
    } else {
      sweep_through_registers(sweep);
    }
    return sum.get();
  }

  void sweep_through_registers(const Sweep& sweep) {
    const int step = layout_.config.depth;
    auto fetch = [&](Value depth) {
      sweep.left.fetch(batch_, depth);
      sweep.right.fetch(batch_, depth);
    };
    fetch(sweep.first);
    const bool alternates = layout_.config.buffers > 1;
    auto advance = [&](Value depth) {
      const Value buffer = alternates ? depth / step % 2 * layout_.stage_packs : b_.u32(0);
      sweep.left.commit(buffer);
      sweep.right.commit(buffer);
      b_.barrier();
      b_.when(depth + step < sweep.end, [&] { fetch(depth + step); });
      sweep.multiply(buffer);
      if (!alternates) b_.barrier();
    };
    b_.loop(sweep.first, sweep.end, step, advance, kStepCopies);
    if (alternates) b_.barrier();
  }

  /// One buffer is multiplied while copies fill all the others.
  void sweep_with_copies(const Sweep& sweep) {
    const int step = layout_.config.depth, ahead = layout_.config.buffers - 1;
    auto copy = [&](Value depth, Value buffer, Value wanted) {
      b_.when(wanted, [&] {
        sweep.left.start_copy(batch_, depth, buffer);
        sweep.right.start_copy(batch_, depth, buffer);
      });
      b_.emit(ir::Op::CloseCopies, Type::Void, {});
    };
    for (int i = 0; i < ahead; ++i) {
      const Value depth = sweep.first + i * step;
      copy(depth, b_.u32(i * layout_.stage_packs), i == 0 ? b_.boolean(true) : depth < sweep.end);
    }
    const Value last = b_.u32(ahead * layout_.stage_packs);
    const Variable spent(last);
    b_.loop(sweep.first, sweep.end, step, [&](Value depth) {
      b_.emit(ir::Op::AwaitCopies, Type::Void, {}, ahead - 1);
      b_.barrier();
      const Value later = depth + ahead * step;
      copy(later, spent.get(), later < sweep.end);
      spent.set(select(spent.get() == last, 0, spent.get() + layout_.stage_packs));
      sweep.multiply(spent.get());
    });
    b_.barrier();
  }

  void write(const Tile& sum, const Program& program) {
    const MatrixView& result = product_.result;
    const Epilogue epilogue(b_, program);
    const Indexer rows(b_, result.rows);
    const Value m = b_.size(product_.m()), n = b_.size(product_.n());
    const Value start = b_.stride(result.offset) + Indexer(b_, result.batch)(batch_).offset +
                        split_ * b_.size(product_.batches() * product_.m() * product_.n());
    const SharedMatrix scratch = format_.matrix(shared_, tiles_->team_id() * layout_.drain_packs,
                                                layout_.drain_columns, format_.accumulator);
    int width = power_of_two_in(product_.n(), epilogue.width()), at_once = epilogue.batch();
    // The sums still fill their registers. Each buffer takes a run of values, and an address.
    const auto buffers =
        std::ranges::count(program.operands(), OperandKind::Buffer, &Operand::kind);
    const int64_t spare = start_of(b_.capabilities(), format_.matrix_units).registers -
                          layout_.accumulator_registers() - kEpilogueRegisters;
    while (width * at_once > 2 && at_once * buffers * (width + 2) > spare)
      (at_once > 1 ? at_once : width) /= 2;
    auto finish = [&](std::span<const Tiles::Run> runs) {
      std::vector<Epilogue::Results> batch;
      for (const Tiles::Run& run : runs) {
        const Value row = block_m_ + team_m_ + run.row, column = block_n_ + team_n_ + run.column;
        batch.push_back({start + rows(min(row, m - 1)).offset + min(column, n - width),
                         run.elements, (row < m) & (column < n)});
      }
      epilogue(batch);
    };
    tiles_->drain(sum, scratch, layout_.drain_columns, width, at_once, finish);
  }

  const Product& product_;
  const GemmLayout& layout_;
  const TileFormat& format_;
  KernelBuilder b_;
  const std::unique_ptr<Tiles> tiles_;
  const ir::Shared shared_;
  Value batch_, split_, block_m_, block_n_, team_m_, team_n_;
};

}  // namespace

void lower_gemm(const Node& node, const Program& epilogue, const Candidate& candidate,
                Lowering& lowering) {
  std::vector<Product> products = products_of(node);
  if (node.primitive.kind == PrimitiveKind::Matmul) align_factors(products[0], lowering);
  for (const Product& product : products) {
    const GemmLayout layout(std::bit_cast<GemmConfig>(candidate), product, lowering.capabilities);
    if (layout.splits == 1) {
      GemmKernel(product, layout, lowering).build(epilogue).waits = &product == products.data();
      continue;
    }
    const Operand partials =
        lowering.scratch(layout.format.accumulator, {layout.splits, epilogue.sizes.product()});
    GemmKernel(product, layout, lowering).build(plain_epilogue(partials));
    lower_epilogue_of_sum(epilogue, partials, lowering);
  }
}

}  // namespace anydnn::kernels
