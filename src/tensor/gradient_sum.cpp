#include "tensor/gradient_sum.h"

#include <algorithm>

namespace anydnn::ops {

void GradientSum::add(Array gradient, std::optional<Part> part, bool exclusive) {
  if (part) {
    pieces_.push_back({*part, std::move(gradient)});
  } else if (total_.defined()) {
    total_ = map(MapOp::Add, total_.dtype, total_.dtype, {total_, gradient});
    exclusive_ = true;
  } else {
    total_ = std::move(gradient);
    exclusive_ = exclusive;
  }
}

bool GradientSum::pieces_tile(const Array& model) const {
  const int dim = pieces_[0].part.dim;
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const auto& [part, gradient] : pieces_) {
    if (part.dim != dim || part.step != 1) return false;
    ranges.emplace_back(part.start, part.start + gradient.size(dim));
  }
  std::sort(ranges.begin(), ranges.end());
  int64_t covered = 0;
  for (const auto& [start, end] : ranges) {
    if (start != covered) return false;
    covered = end;
  }
  return covered == model.size(dim);
}

Array GradientSum::tiles_in_place(const Array& model) const {
  const Array whole = pieces_[0].gradient.with(dense_like(model.layout, model.shape()));
  const auto in_place = [&](const Piece& piece) {
    const auto& [part, gradient] = piece;
    const Layout place = whole.narrow(part.dim, part.start, gradient.size(part.dim)).layout;
    return gradient.storage == whole.storage && gradient.layout.offset == place.offset &&
           same_strides(gradient.layout, place);
  };
  return std::ranges::all_of(pieces_, in_place) ? whole : Array();
}

Array GradientSum::take(const Array& model) {
  if (pieces_.empty()) return std::move(total_);
  const bool tiled = !total_.defined() && pieces_tile(model);
  if (Array whole = tiled ? tiles_in_place(model) : Array(); whole.defined()) {
    pieces_.clear();
    return whole;
  }
  Array whole = allocate_like(model, model.dtype);
  if (!tiled) assign(whole, total_.defined() ? Term(total_) : Term(0));
  total_ = {};
  for (auto& [part, piece] : pieces_) {
    const Array gradient = std::move(piece);
    const Array place = whole.narrow(part.dim, part.start, gradient.size(part.dim), part.step);
    if (tiled) {
      assign(place, gradient);
    } else {
      map_into(place, MapOp::Add, place.dtype, {place, gradient});
    }
  }
  exclusive_ = true;
  return whole;
}

}  // namespace anydnn::ops
