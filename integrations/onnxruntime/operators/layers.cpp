// Matrix products and normalisation.
#include <algorithm>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

Tensor factor(const Call& call, int input) { return cast(call[input], call.factor_type()); }

/// Under the float16 option the sums stay float32, since attention's scores can be large.
Tensor matmul(Call& call) {
  const bool is_narrowed = call.factor_type() != call.output_type();
  return run(is_narrowed ? "wide_matmul" : "matmul", {factor(call, 0), factor(call, 1)});
}

Tensor gemm(Call& call) {
  const auto matrix = [&](int input, const char* attribute) {
    expect_rank(call[input], 2, 2);
    return call.node.flag(attribute) ? transpose(factor(call, input)) : factor(call, input);
  };
  const double alpha = call.node.real("alpha", 1), beta = call.node.real("beta", 1);
  Tensor y = run("wide_matmul", {matrix(0, "transA"), matrix(1, "transB")});
  if (alpha != 1) y = y * alpha;
  if (!call[2] || beta == 0) return y;
  return run("add_scaled", {y, run("expand", {call[2], y.shape()}), beta});
}

/// An operand of Einsum, with a letter for each dimension.
struct Term {
  Tensor x;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  /// x with its dimensions in this order, and of size 1 for letters that it lacks.
  Tensor arranged(const std::string& order) const {
    Ints dims;
    for (char letter : order) {
      if (has(letter)) dims.push_back(static_cast<int64_t>(letters.find(letter)));
    }
    Tensor result = permute(x, dims);
    for (int dim = 0; dim < order.size(); ++dim) {
      if (!has(order[dim])) result = unsqueeze(result, dim);
    }
    return result;
  }

  /// Takes the diagonal of each letter that repeats, and sums over those that are not `needed`.
  void simplify(const std::string& needed) {
    for (int dim = x.rank() - 1; dim >= 0; --dim) {
      const char letter = letters[dim];
      const int first = static_cast<int>(letters.find(letter));
      if (first < dim) {
        x = run("diagonal", {x, 0, first, dim});
        letters.erase(dim, 1).erase(first, 1).push_back(letter);
        return simplify(needed);
      }
      if (needed.find(letter) == std::string::npos) {
        x = cast(run("sum", {x, Ints{dim}, false}), x.dtype());
        letters.erase(dim, 1);
      }
    }
  }
};

/// The product of two terms, summed over their common letters that are not `needed`.
Term contract(Term a, Term b, const std::string& needed) {
  a.simplify(needed + b.letters);
  b.simplify(needed + a.letters);
  std::string batch, rows, inner, columns;
  for (char letter : a.letters) {
    (!b.has(letter) ? rows : needed.find(letter) != std::string::npos ? batch : inner) += letter;
  }
  for (char letter : b.letters) {
    if (!a.has(letter)) columns += letter;
  }
  const Tensor left = a.arranged(batch + rows + inner), right = b.arranged(batch + inner + columns);
  const auto matrices = [&](const Tensor& x, size_t row_dims) {
    const size_t first = batch.size(), middle = first + row_dims;
    const Ints& shape = x.shape();
    return reshape(
        x, joined(part(shape, 0, first), {product(shape, first, middle), product(shape, middle)}));
  };
  const Tensor y = run("matmul", {matrices(left, rows.size()), matrices(right, inner.size())});
  const Ints shape = joined(joined(part(y.shape(), 0, batch.size()),
                                   part(left.shape(), batch.size(), batch.size() + rows.size())),
                            part(right.shape(), batch.size() + inner.size()));
  return {reshape(y, shape), batch + rows + columns};
}

/// Writes digits for the `count` dimensions of an ellipsis. The last is always "7".
std::string spelled_out(std::string letters, int count) {
  const size_t dots = letters.find("...");
  if (dots == std::string::npos) return letters;
  return letters.replace(dots, 3, std::string("01234567").substr(8 - std::max(count, 0)));
}

Tensor einsum(Call& call) {
  std::string equation(call.node.text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ',', all;
  std::vector<Term> terms;
  int most_dots = 0;
  for (const Tensor& x : call.inputs) {
    const std::string written = rest.substr(0, rest.find(','));
    rest.erase(0, written.size() + 1);
    const int dots = x.rank() + 3 - static_cast<int>(written.size());
    if (written.find("...") != std::string::npos) most_dots = std::max(most_dots, dots);
    all += terms.emplace_back(x, spelled_out(written, dots)).letters;
    if (terms.back().letters.size() != x.rank()) {
      fail("'" + written + "' does not fit the shape " + text(x.shape()));
    }
  }
  std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char letter = 'A'; letter <= 'z' && arrow == std::string::npos; ++letter) {
    if (std::ranges::count(all, letter) == 1) result += letter;
  }
  result = spelled_out(result, most_dots);

  Term total = terms[0];
  all.erase(0, total.letters.size());
  for (size_t i = 1; i < terms.size(); ++i) {
    total = contract(total, terms[i], result + all.erase(0, terms[i].letters.size()));
  }
  total.simplify(result);
  return total.arranged(result);
}

double epsilon(const Call& call) { return call.node.real("epsilon", 1e-5); }

/// The factor and shift are constants, so they fold, and join the kernel that makes x.
Tensor batch_norm(Call& call) {
  const Tensor& x = call[0];
  const Tensor scale = call[1] * run("rsqrt", {call[4] + epsilon(call)});
  const auto per_channel = [&](const Tensor& values) {
    return x.rank() < 2 ? values : along(values, 1, x.rank());
  };
  return (x - per_channel(call[3])) * per_channel(scale) + per_channel(call[2]);
}

const char* batch_norm_refusal(const Node& node, anydnn_device*) {
  if (node.flag("training_mode") || node.outputs.size() > 1) return "training is not implemented";
  return node.flag("spatial", true) ? nullptr : "statistics for each position are not implemented";
}

Tensor layer_norm(Call& call) {
  const Tensor& x = call[0];
  const std::vector<Tensor> outputs =
      run_all("layer_norm", {x, part(x.shape(), call.axis(-1)), {}, {}, epsilon(call)}, 3);
  call.more_outputs = {outputs[1], outputs[2]};
  return call[2] ? outputs[0] * call[1] + call[2] : outputs[0] * call[1];
}

Tensor rms_norm(Call& call) {
  const Tensor& x = call[0];
  return run("rms_norm", {x, part(x.shape(), call.axis(-1)), {}, epsilon(call)}) * call[1];
}

Tensor group_norm(const Call& call, int64_t groups) {
  return run("group_norm", {call[0], call[1], call[2], groups, epsilon(call)});
}

Tensor lp_norm(Call& call) {
  const Tensor norm =
      run("vector_norm", {call[0], Ints{call.axis(-1)}, true, call.node.integer("p", 2)});
  return where(run("eq", {norm, 0}), 0, call[0] / norm);
}

Tensor local_response_norm(Call& call) {
  const Tensor& x = call[0];
  const int64_t size = call.node.integer("size");
  const Tensor squares = reshape(run("square", {x}), {x.size(0), 1, x.size(1), -1});
  const Tensor means = run("avg_pool", {pad(squares, {(size - 1) / 2, 0}, {size / 2, 0}, 0),
                                        Ints{size, 1}, Ints{1}, Ints{0}, false, true});
  const Tensor base =
      reshape(means, x.shape()) * call.node.real("alpha", 1e-4) + call.node.real("bias", 1);
  return x / run("pow", {base, call.node.real("beta", 0.75)});
}

const Family kLayers = {
    {"BatchNormalization", 7, batch_norm, 0, batch_norm_refusal},
    {"Einsum", 12, einsum, kHeavy},
    {"Gemm", 7, gemm, kKeepsHalf | kHeavy | kFloatsOnly},
    {"GroupNormalization", 21,
     [](Call& call) { return group_norm(call, call.node.integer("num_groups")); }},
    {"InstanceNormalization", 6, [](Call& call) { return group_norm(call, call[0].size(1)); }},
    {"LRN", 1, local_response_norm},
    {"LayerNormalization", 1, layer_norm},
    {"LpNormalization", 1, lp_norm},
    {"MatMul", 1, matmul, kKeepsHalf | kHeavy},
    {"RMSNormalization", 23, rms_norm},
};

}  // namespace
}  // namespace anydnn_ort
