#include "conformance/reference/selection.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace reference {
namespace {

using anydnn::Combination;
using anydnn::PadMode;
using anydnn::ResizeMode;

int64_t whole(const Number& x) { return static_cast<int64_t>(x.value); }

/// The view of x that NumPy's indices name.
Array indexed(const Array& x, const Arrays& given) {
  Arrays indices;
  for (const Array& each : given) {
    const bool is_mask = each.defined() && each.dtype() == DType::Bool;
    for (const Array& part : is_mask ? unbind(nonzero(each), 1) : Arrays{each})
      indices.push_back(part);
  }
  indices.resize(x.rank());
  Dims common, dims, shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (indices[dim].defined()) common = broadcast(common, indices[dim].shape());
    indices[dim].defined() ? dims.push_back(dim) : shape.push_back(x.size(dim));
  }
  const int place = dims.back() - dims[0] < dims.size() ? dims[0] : 0;
  for (int i = 0; i < common.size(); ++i) shape.insert(place + i, common[i]);
  for (int64_t dim : dims) indices[dim] = expand(indices[dim], common);
  return x.view(shape, [&](Dims at) {
    const Dims within(std::span<const int64_t>(at.begin() + place, common.size()));
    for (int i = 0; i < common.size(); ++i) at.erase(place);
    for (int64_t dim : dims) {
      at.insert(dim, (whole(indices[dim].at(within)) + x.size(dim)) % x.size(dim));
    }
    return at;
  });
}

Number combined(const Numbers& values, Combination combination, DType type) {
  if (combination == Combination::Max) return greatest(values);
  if (combination == Combination::Min) return least(values);
  Number total = values[0];
  for (size_t i = 1; i < values.size(); ++i) {
    total = combination == Combination::Prod ? total * values[i] : total + values[i];
  }
  if (combination == Combination::Mean) total = total / static_cast<double>(values.size());
  return is_floating(type) ? total : round_to(type, std::floor(total.value));
}

Arrays chosen(const Array& x, const std::function<int64_t(const Array& line)>& position) {
  const Array indices = generate(select(x, -1, 0).shape(), DType::Int64, [&](const Dims& at) {
    Array line = x;
    for (int64_t i : at) line = select(line, 0, i);
    return position(line);
  });
  return {squeeze(gather(x, -1, unsqueeze(indices, -1)), -1), indices};
}

Arrays running_extreme(const Array& x, int dim, double sign) {
  const Array indices = generate(x.shape(), DType::Int64, [&](Dims at) {
    Dims best = at;
    for (int64_t& i = at[x.axis(dim)]; i >= 0; --i) {
      if (x.at(at).value * sign > x.at(best).value * sign) best = at;
    }
    return best[x.axis(dim)];
  });
  return {gather(x, dim, indices), indices};
}

/// The triangle or Keys' cubic, at a distance.
Number kernel(ResizeMode mode, const Number& offset, double a) {
  const Number t = offset.value < 0 ? -offset : offset;  // slopes are those to the right of a kink
  if (mode == ResizeMode::Linear) return offset.value >= -1 && offset.value < 1 ? 1 - t : 0;
  if (t.value < 1) return (a + 2) * t * t * t - (a + 3) * t * t + 1;
  return t.value < 2 ? a * (t * t * t - 5 * t * t + 8 * t - 4) : 0;
}

Number padded(Number place, int64_t size, PadMode padding, bool align_corners) {
  if (padding == PadMode::Constant) return place;
  const double low = align_corners ? 0 : -0.5, high = size - 1 - low;
  while (padding == PadMode::Reflect && (place.value < low || place.value > high)) {
    place = 2 * (place.value < low ? low : high) - place;
  }
  return place.value <= 0 ? 0 : place.value >= size - 1 ? size - 1 : place;
}

/// Calls visit(a place in the image, its place in the columns), and returns the columns' shape.
Dims for_each_patch(const Dims& image, const anydnn::PatchOptions& options,
                    const std::function<void(const Dims&, const Dims&)>& visit) {
  const Dims& k = options.kernel;
  const auto place = [&](int i, int64_t tap, int64_t window) {
    return window * options.stride[i] + tap * options.dilation[i] - options.padding[i];
  };
  Dims count = {0, 0};
  for (int i = 0; i < 2; ++i) {
    while (place(i, k[i] - 1, count[i]) < image[2 + i] + options.padding[i]) ++count[i];
  }
  for_each_index({image[0], image[1], k[0], k[1], count[0], count[1]}, [&](const Dims& at) {
    const int64_t row = place(0, at[2], at[4]), column = place(1, at[3], at[5]);
    if (row < 0 || row >= image[2] || column < 0 || column >= image[3]) return;
    visit({at[0], at[1], row, column},
          {at[0], (at[1] * k[0] + at[2]) * k[1] + at[3], at[4] * count[1] + at[5]});
  });
  return {image[0], image[1] * k.product(), count.product()};
}

Array blank(const Dims& shape, DType type) {
  return generate(shape, type, [](const Dims&) { return 0; });
}

}  // namespace

Array index(const Array& x, const Arrays& indices) { return clone(indexed(x, indices)); }

Array index_put(const Array& x, const Arrays& indices, const Array& values, bool accumulate) {
  Array out = clone(x);
  const Array target = indexed(out, indices), source = expand(values, target.shape());
  for (int64_t i = 0; i < target.numel(); ++i)
    target[i] = accumulate ? target[i] + source[i] : source[i];
  return out;
}

Array masked_select(const Array& x, const Array& mask) {
  return index(x, {expand(mask, x.shape())});
}

Array masked_scatter(const Array& x, const Array& mask, const Array& source) {
  Array out = clone(x);
  const Array target = indexed(out, {expand(mask, x.shape())});
  for (int64_t i = 0; i < target.numel(); ++i) target[i] = source[i];
  return out;
}

Array nonzero(const Array& x) {
  Numbers found;
  for_each_index(x.shape(), [&](const Dims& at) {
    if (x.at(at).value != 0) found.insert(found.end(), at.begin(), at.end());
  });
  return {{std::ssize(found) / x.rank(), x.rank()}, DType::Int64, found};
}

Array roll(const Array& x, const Dims& shifts, const Dims& dims) {
  return generate(x.shape(), x.dtype(), [&](Dims at) {
    for (int i = 0; i < dims.size(); ++i) {
      const int64_t size = x.size(dims[i]);
      int64_t& place = at[x.axis(dims[i])];
      place = ((place - shifts[i]) % size + size) % size;
    }
    return x.at(at);
  });
}

Array scatter_reduce(const Array& x, int dim, const Array& index, const Array& source,
                     Combination combination, bool include_self) {
  const Array places = expand(index, source.shape());
  return generate(x.shape(), x.dtype(), [&](const Dims& at) {
    Numbers values;
    Dims from = at;
    for (from[dim] = 0; from[dim] < source.size(dim); ++from[dim]) {
      if (places.at(from).value == at[dim]) values.push_back(source.at(from));
    }
    if (include_self || values.empty()) values.push_back(x.at(at));
    return combined(values, combination, x.dtype());
  });
}

Array searchsorted(const Array& sorted, const Array& values, bool right) {
  return generate(values.shape(), DType::Int64, [&](const Dims& at) {
    const Numbers line = (sorted.rank() == 1 ? sorted : select(sorted, 0, at[0])).values();
    const double value = values.at(at).value;
    return std::ranges::count_if(
        line, [&](Number x) { return right ? x.value <= value : x.value < value; });
  });
}

Array isin(const Array& x, const Array& choices) {
  return generate(x.shape(), DType::Bool, [&](const Dims& at) {
    return std::ranges::count(choices.values(), x.at(at).value, &Number::value) > 0;
  });
}

Arrays kthvalue(const Array& x, int64_t k) {
  return chosen(x, [&](const Array& line) { return whole(sort(line)[1][k - 1]); });
}

Arrays median(const Array& x) { return kthvalue(x, (x.size(-1) + 1) / 2); }

Arrays mode(const Array& x) {
  return chosen(x, [](const Array& line) {
    std::map<double, std::vector<int64_t>> places;
    for (int64_t i = 0; i < line.numel(); ++i) places[line[i].value].push_back(i);
    const auto count = [](const auto& entry) { return entry.second.size(); };
    return std::ranges::max_element(places, {}, count)->second.back();
  });
}

Arrays cummax(const Array& x, int dim) { return running_extreme(x, dim, 1); }
Arrays cummin(const Array& x, int dim) { return running_extreme(x, dim, -1); }

Array logcumsumexp(const Array& x, int dim) {
  return map(cumsum(exp(x), dim), [](const Number& total) { return log(total); });
}

Array interpolate(const Array& x, int dim, const Array& places,
                  const anydnn::InterpolateOptions& options) {
  const int64_t size = x.size(dim);
  Dims shape = x.shape();
  shape[x.axis(dim)] = places.numel();
  return generate(shape, x.dtype(), [&](Dims at) {
    const Number place = places[at[x.axis(dim)]].constant();
    Number total = 0, weights = 0;
    for (int64_t i = options.exclude_outside ? 0 : -size; i < size * (2 - options.exclude_outside);
         ++i) {
      const Number weight =
          kernel(options.mode, (i - place) / options.stretch, options.cubic_coefficient);
      at[x.axis(dim)] = std::clamp<int64_t>(i, 0, size - 1);
      total = total + weight * x.at(at);
      weights = weights + weight;
    }
    return total / weights;
  });
}

Array resample(const Array& x, const Dims& size, const anydnn::ResampleOptions& options) {
  Array out = x;
  for (int dim = 2; dim < 4; ++dim) {
    const Array in = out;
    const int64_t from = in.size(dim);
    const double step =
        options.scales.empty() ? 1.0 * from / size[dim - 2] : 1 / options.scales[dim - 2];
    Dims shape = in.shape();
    shape[dim] = size[dim - 2];
    out = generate(shape, x.dtype(), [&](Dims at) {
      const Number centre = Number(at[dim] + 0.5) * step;
      if (options.mode == ResizeMode::Nearest) {
        at[dim] = whole(options.centred ? centre.value : at[dim] * step);
        return in.at(at);
      }
      Number total = 0, weights = 0;
      for (int64_t i = options.antialias ? 0 : -3; i < from + (options.antialias ? 0 : 3); ++i) {
        const Number offset = (i + 0.5 - centre) / (options.antialias ? std::max(step, 1.0) : 1);
        const Number weight = kernel(options.mode, offset, options.antialias ? -0.5 : -0.75);
        at[dim] = std::clamp<int64_t>(i, 0, from - 1);
        total = total + weight * in.at(at);
        weights = weights + weight;
      }
      return total / weights;
    });
  }
  return out;
}

Array grid_sample(const Array& x, const Array& grid, ResizeMode mode, PadMode padding,
                  bool align_corners) {
  return generate(
      {x.size(0), x.size(1), grid.size(1), grid.size(2)}, x.dtype(), [&](const Dims& at) {
        std::vector<std::pair<int64_t, Number>> taps[2];
        for (int i = 0; i < 2; ++i) {
          const int64_t size = x.size(2 + i);
          const Number unit = (grid.at({at[0], at[2], at[3], 1 - i}) + 1) / 2;
          Number place = align_corners ? unit * (size - 1) : unit * size - 0.5;
          if (mode != ResizeMode::Cubic) place = padded(place, size, padding, align_corners);
          for (int64_t j = whole(place) - 3; j <= whole(place) + 3; ++j) {
            const int64_t source =
                mode == ResizeMode::Cubic ? whole(padded(j, size, padding, align_corners)) : j;
            if (source < 0 || source >= size) continue;
            const bool nearest = std::nearbyint(place.value) == j;
            taps[i].emplace_back(
                source, mode == ResizeMode::Nearest ? nearest : kernel(mode, place - j, -0.75));
          }
        }
        Number total = 0;
        for (const auto& [row, a] : taps[0]) {
          for (const auto& [column, b] : taps[1])
            total = total + a * b * x.at({at[0], at[1], row, column});
        }
        return total;
      });
}

Array unfold(const Array& x, const anydnn::PatchOptions& options) {
  Array out = blank(for_each_patch(x.shape(), options, [](const Dims&, const Dims&) {}), x.dtype());
  for_each_patch(x.shape(), options,
                 [&](const Dims& from, const Dims& to) { out.at(to) = x.at(from); });
  return out;
}

Array fold(const Array& columns, const Dims& size, const anydnn::PatchOptions& options) {
  const int64_t channels = columns.size(1) / options.kernel.product();
  Array out = blank({columns.size(0), channels, size[0], size[1]}, columns.dtype());
  for_each_patch(out.shape(), options, [&](const Dims& to, const Dims& from) {
    out.at(to) = out.at(to) + columns.at(from);
  });
  return out;
}

Array max_unpool(const Array& x, const Array& indices, const Dims& size) {
  Array out = blank({x.size(0), x.size(1), size[0], size[1]}, x.dtype());
  for_each_index(x.shape(), [&](const Dims& at) {
    const int64_t place = whole(indices.at(at));
    out.at({at[0], at[1], place / size[1], place % size[1]}) = x.at(at);
  });
  return out;
}

Array embedding_bag(const Array& index, const Array& weight, const Array& offsets,
                    const BagArrays& options) {
  constexpr Combination kOfMode[] = {Combination::Sum, Combination::Mean, Combination::Max};
  const int64_t count = offsets.numel() - options.include_last_offset;
  return generate({count, weight.size(1)}, weight.dtype(), [&](const Dims& at) -> Number {
    const int64_t end = at[0] + 1 < offsets.numel() ? whole(offsets[at[0] + 1]) : index.numel();
    Numbers values;
    for (int64_t i = whole(offsets[at[0]]); i < end; ++i) {
      if (whole(index[i]) == options.padding_index) continue;
      const Number value = weight.at({whole(index[i]), at[1]});
      values.push_back(options.sample_weights.defined() ? value * options.sample_weights[i]
                                                        : value);
    }
    return values.empty()
               ? 0
               : combined(values, kOfMode[static_cast<int>(options.mode)], weight.dtype());
  });
}

Array ctc_loss(const Array& log_probabilities, const Array& targets, const Array& input_lengths,
               const Array& target_lengths) {
  return generate(input_lengths.shape(), log_probabilities.dtype(), [&](const Dims& at) {
    const Numbers target =
        slice(select(targets, 0, at[0]), 0, 0, whole(target_lengths.at(at))).values();
    Number total = 0;
    for_each_index(Dims::filled(whole(input_lengths.at(at)), log_probabilities.size(2)),
                   [&](const Dims& path) {
                     std::vector<double> spelled;
                     Number mass = 0;
                     for (int t = 0; t < path.size(); ++t) {
                       if (path[t] != 0 && (t == 0 || path[t] != path[t - 1]))
                         spelled.push_back(path[t]);
                       mass = mass + log_probabilities.at({t, at[0], path[t]});
                     }
                     if (std::ranges::equal(spelled, target, {}, {}, &Number::value))
                       total = total + exp(mass);
                   });
    return -log(total);
  });
}

}  // namespace reference
