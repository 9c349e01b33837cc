// Reductions, scans, sorting and matrix products.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/reference/array.h"

namespace reference {
namespace {

DType accumulated_type(const Array& x) { return is_floating(x.dtype()) ? x.dtype() : DType::Int64; }

// By halves, or a long sum would round more than the float64 results that it judges.
Number total(std::span<const Number> values) {
  if (values.size() < 2) return values.empty() ? 0 : values[0];
  return total(values.first(values.size() / 2)) + total(values.subspan(values.size() / 2));
}

Number average(const Numbers& values) { return total(values) / static_cast<double>(values.size()); }

/// NaN is greater than every number.
bool precedes(double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

Array position_of_extreme(const Array& x, std::optional<int> dim, bool keep_dims, double sign) {
  return reduce(x, dim ? Dims{*dim} : Dims{}, keep_dims, DType::Int64, [&](const Numbers& values) {
    size_t best = 0;
    for (size_t i = 1; i < values.size(); ++i) {
      if (precedes(sign * values[best].value, sign * values[i].value)) best = i;
    }
    return Number(static_cast<double>(best));
  });
}

/// Rewrites every line along `dim`.
Array rewrite_lines(const Array& x, int dim, DType type,
                    const std::function<void(Numbers&)>& rewrite) {
  if (x.rank() == 0) return rewrite_lines(flatten(x), 0, type, rewrite).with_shape({});
  Array lines = transpose(x, dim, -1);
  Numbers values = lines.values();
  for (auto start = values.begin(); start != values.end(); start += x.size(dim)) {
    Numbers line(start, start + x.size(dim));
    rewrite(line);
    std::ranges::copy(line, start);
  }
  return transpose(Array(lines.shape(), type, values), dim, -1);
}

Dims batch_of(Dims shape) {
  shape.erase(shape.size() - 1);
  shape.erase(shape.size() - 1);
  return shape;
}

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Array reduce(const Array& x, const Dims& dims, bool keep_dims, DType type,
             const std::function<Number(const Numbers&)>& function) {
  Dims kept = x.shape();
  Dims shape;
  for (int d = 0; d < x.rank(); ++d) {
    auto is_this = [&](int64_t dim) { return x.axis(dim) == d; };
    bool reduced = dims.empty() || std::ranges::any_of(dims, is_this);
    if (reduced) kept[d] = 1;
    if (!reduced || keep_dims) shape.push_back(kept[d]);
  }
  std::vector<Numbers> groups(kept.product());
  for_each_index(x.shape(), [&](const Dims& at) {
    Dims group = at;
    for (int d = 0; d < x.rank(); ++d) group[d] = kept[d] == 1 ? 0 : at[d];
    groups[flat_index(kept, group)].push_back(x.at(at));
  });
  Numbers results;
  for (const Numbers& group : groups) results.push_back(function(group));
  return {shape, type, results};
}

Array sum(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, accumulated_type(x), total);
}

Array mean(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, x.dtype(), average);
}

Array prod(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, accumulated_type(x), [](const Numbers& values) {
    return std::accumulate(values.begin(), values.end(), Number(1), std::multiplies<>());
  });
}

Array amax(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, x.dtype(), greatest);
}

Array amin(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, x.dtype(), least);
}

Array any(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, DType::Bool, [](const Numbers& values) {
    return std::ranges::any_of(values, [](const Number& value) { return value.value != 0; });
  });
}

Array all(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, DType::Bool, [](const Numbers& values) {
    return std::ranges::all_of(values, [](const Number& value) { return value.value != 0; });
  });
}

Array logsumexp(const Array& x, const Dims& dims, bool keep_dims) {
  return reduce(x, dims, keep_dims, x.dtype(), [](const Numbers& values) {
    double shift = values.empty() ? 0 : greatest(values).value;
    if (std::isinf(shift)) shift = 0;
    Numbers powers;
    for (const Number& value : values) powers.push_back(exp(value - shift));
    return log(total(powers)) + shift;
  });
}

Array var(const Array& x, const Dims& dims, bool keep_dims, double correction) {
  return reduce(x, dims, keep_dims, x.dtype(), [&](const Numbers& values) {
    Number centre = average(values);
    Numbers squares;
    for (const Number& value : values) {
      Number deviation = value - centre;
      squares.push_back(deviation * deviation);
    }
    return total(squares) / std::max(0.0, values.size() - correction);
  });
}

Array stddev(const Array& x, const Dims& dims, bool keep_dims, double correction) {
  return map(var(x, dims, keep_dims, correction), [](Number value) { return sqrt(value); });
}

Array vector_norm(const Array& x, double order, const Dims& dims, bool keep_dims) {
  if (std::isinf(order)) return (order > 0 ? amax : amin)(abs(x), dims, keep_dims);
  if (order == 0) return sum(map(x, [](Number v) { return v.value != 0; }), dims, keep_dims);
  Array powers = map(abs(x), [&](Number value) { return pow(value, order); });
  return map(sum(powers, dims, keep_dims), [&](Number value) { return pow(value, 1 / order); });
}

Array argmax(const Array& x, std::optional<int> dim, bool keep_dims) {
  return position_of_extreme(x, dim, keep_dims, 1);
}

Array argmin(const Array& x, std::optional<int> dim, bool keep_dims) {
  return position_of_extreme(x, dim, keep_dims, -1);
}

Array cumsum(const Array& x, int dim) {
  return rewrite_lines(x, dim, accumulated_type(x), [](Numbers& line) {
    for (size_t i = 1; i < line.size(); ++i) line[i] = line[i - 1] + line[i];
  });
}

Array cumprod(const Array& x, int dim) {
  return rewrite_lines(x, dim, accumulated_type(x), [](Numbers& line) {
    for (size_t i = 1; i < line.size(); ++i) line[i] = line[i - 1] * line[i];
  });
}

Arrays sort(const Array& x, int dim, bool descending) {
  Array indices = rewrite_lines(x, dim, DType::Int64, [&](Numbers& line) {
    std::vector<int> order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int a, int b) {
      return descending ? precedes(line[b].value, line[a].value)
                        : precedes(line[a].value, line[b].value);
    });
    line.assign(order.begin(), order.end());
  });
  return {x.rank() == 0 ? x : gather(x, dim, indices), indices};
}

Arrays topk(const Array& x, int64_t k, int dim, bool largest) {
  Arrays sorted = sort(x, dim, largest);
  return {slice(sorted[0], dim, 0, k), slice(sorted[1], dim, 0, k)};
}

Array matmul(const Array& a, const Array& b) {
  if (b.rank() == 1) return select(matmul(a, unsqueeze(b, 1)), -1, 0);
  if (a.rank() == 1) return select(matmul(unsqueeze(a, 0), b), -2, 0);
  int64_t m = a.size(-2);
  int64_t k = a.size(-1);
  int64_t n = b.size(-1);
  Dims batch = broadcast(batch_of(a.shape()), batch_of(b.shape()));
  DotProducts dots{.length = k};
  for (int64_t item = 0; item < batch.product(); ++item) {
    for (int64_t row = item * m; row < (item + 1) * m; ++row) {
      for (int64_t column = 0; column < n; ++column) {
        dots.starts.push_back({row * n + column, row * k, (item * n + column) * k});
      }
    }
  }
  Dims shape = with_matrix(batch, m, n);
  Numbers rows = expand(a, with_matrix(batch, m, k)).values();
  Numbers columns = expand(transpose(b), with_matrix(batch, n, k)).values();
  return {shape, a.dtype(), sum_dot_products(rows, columns, shape.product(), dots)};
}

}  // namespace reference
