#include "kernels/tile/stager.h"

#include "core/integers.h"
#include "kernels/scalar/elements.h"

namespace anydnn::kernels {
namespace {

Value zero_words(KernelBuilder& b, int bytes) {
  return ir::join_words(Values(ceil_div(bytes, 4), b.u32(0)));
}

}  // namespace

Stager::Stager(KernelBuilder& b, const MatrixView& view, Side rows, Side columns, int longest_run)
    : b_(b),
      view_(view),
      row_side_(rows),
      column_side_(columns),
      pack_(per_pack(view.operand.dtype)),
      run_(view.run_length(std::min(pack_, longest_run))),
      batches_(b, view.batch),
      rows_(b, view.rows),
      columns_(b, view.columns),
      pointer_(b.pointer(view.operand)),
      offset_(b.stride(view.offset)),
      row_count_(b.size(size_of(view.rows))),
      column_count_(b.size(size_of(view.columns))),
      loads_(ceil_div(rows.size * columns.size / pack_, b.threads())) {
  for (int axis = 0; axis < 3; ++axis) {
    if (view.extent[axis] == 0) continue;
    origin_[axis] = b.size(view.origin[axis]);
    extent_[axis] = b.size(view.extent[axis]);
  }
  for (std::vector<Variable>& loads : loads_) {
    for (int i = 0; i < pack_; i += run_)
      loads.emplace_back(zero_words(b, kPackBytes * run_ / pack_));
  }
}

Stager::Place Stager::place_of(int pack) const {
  const int per_row = column_side_.size / pack_, threads = b_.threads();
  const Value id = b_.thread_id(), item = id + pack * threads;
  const int total = row_side_.size * per_row;
  const Value exists = (pack + 1) * threads <= total ? b_.boolean(true) : item < total;
  // Written so that all of a thread's packs are seen to share a column.
  if (threads % per_row == 0)
    return {id / per_row + pack * (threads / per_row), id % per_row * pack_, exists};
  return {item / per_row, item % per_row * pack_, exists};
}

Stager::Source Stager::source_of(Value batch, Value row_index, Value column_index,
                                 bool always_zero) const {
  Value valid = b_.boolean(true);
  auto locate = [&](const Indexer& indexer, Side side, Value index, Value count, int run) {
    if (!always_zero && !side.zero_past_edge) return indexer(min(index, count - run));
    valid = valid & (index < count);
    return indexer(index);
  };
  const Value start = offset_ + batches_(batch).offset;
  const auto row = locate(rows_, row_side_, row_index, row_count_, 1);
  const auto column = locate(columns_, column_side_, column_index, column_count_, run_);
  for (int axis = 0; axis < 3; ++axis) {
    if (!extent_[axis].defined()) continue;
    // Places before the start wrap round to huge numbers.
    valid = valid & (origin_[axis] + row.spatial[axis] + column.spatial[axis] < extent_[axis]);
  }
  return {start + row.offset + column.offset, valid};
}

void Stager::fetch(Value batch, Value first_row, Value first_column) const {
  const int element_bytes = kPackBytes / pack_;
  for (int pack = 0; pack < loads_.size(); ++pack) {
    const Place place = place_of(pack);
    for (int i = 0; i < loads_[pack].size(); ++i) {
      const Source source =
          source_of(batch, first_row + place.row, first_column + place.column + i * run_, false);
      const Variable& target = loads_[pack][i];
      target.set(zero_words(b_, element_bytes * run_));
      b_.when(place.exists & source.valid, [&] {
        target.set(b_.load(pointer_, source.index, element_bytes, element_bytes * run_));
      });
    }
  }
}

bool Stager::can_copy_to(const SharedMatrix& target) const {
  return b_.capabilities().async_copies && run_ == pack_ && target.type == view_.operand.dtype;
}

void Stager::start_copy(Value batch, Value first_row, Value first_column,
                        const SharedMatrix& target) const {
  for (int pack = 0; pack < loads_.size(); ++pack) {
    const Place place = place_of(pack);
    // Copies bypass the nearest cache, where many reads of one edge would queue up.
    const Source source =
        source_of(batch, first_row + place.row, first_column + place.column, true);
    b_.when(place.exists, [&] {
      target.array.start_copy(target.pack(place.row, place.column), pointer_, source.index,
                              kPackBytes / pack_, source.valid);
    });
  }
}

void Stager::commit(const SharedMatrix& target) const {
  const DType type = view_.operand.dtype;
  for (int pack = 0; pack < loads_.size(); ++pack) {
    Values words;
    for (const Variable& load : loads_[pack]) {
      for (Value word : split_words(load.get())) words.push_back(word);
    }
    if (words.size() == 8) {  // halves, loaded one by one
      for (size_t i = 0; i < 4; ++i) words[i] = words[2 * i] | words[2 * i + 1] << 16;
      words.resize(4);
    }
    const Place place = place_of(pack);
    b_.when(place.exists, [&] {
      if (target.type == type) {
        target.array.store(target.pack(place.row, place.column), join_words(words));
      } else {
        target.store(b_, place.row, place.column, decode(words, type, pack_));
      }
    });
  }
}

}  // namespace anydnn::kernels
