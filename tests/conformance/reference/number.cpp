#include "conformance/reference/number.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>

namespace reference {
namespace {

using anydnn::DType;

struct Edge {
  int32_t node = -1;
  Number slope;
};
struct Node {
  Edge edges[2];
};

std::vector<Node> tape;
/// Backward passes of dot products, by the node of their first output.
std::map<int32_t, std::function<void(Numbers& gradients)>> bulk_steps;

Number recorded(double value, double error, Edge first, Edge second = {}) {
  if (!std::isfinite(error)) error = std::abs(value);  // a limit, such as 1 / infinity
  if (first.node < 0 && second.node < 0) return {value, error};
  first.slope.node = second.slope.node = -1;
  tape.push_back({{first, second}});
  return {value, error, static_cast<int32_t>(tape.size() - 1)};
}

double carried_error(const Number& x, const Number& slope) {
  return x.error == 0 ? 0 : x.error * std::abs(slope.value);
}

double error_as_term(const Number& x) { return std::max(x.error, std::abs(x.value)); }

void add_product(Number& total, const Number& a, const Number& b) {
  double product = a.value * b.value;
  total.value += product;
  total.error += std::abs(product) + carried_error(a, b) + carried_error(b, a);
}

double round_to_bits(double value, int bits, int least_exponent, int greatest_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  int last_place = std::max(std::ilogb(value), least_exponent) - (bits - 1);
  double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return std::ilogb(rounded) > greatest_exponent ? std::copysign(INFINITY, value) : rounded;
}

}  // namespace

double round_to(DType type, double value) {
  switch (type) {
    case DType::Float64: return value;
    case DType::Float32: return round_to_bits(value, 24, -126, 127);
    case DType::BFloat16: return round_to_bits(value, 8, -126, 127);
    case DType::Float16: return round_to_bits(value, 11, -14, 15);
    case DType::Bool: return value != 0;
    default: break;
  }
  if (std::isnan(value)) return 0;
  if (type == DType::Int64) return std::clamp(std::trunc(value), -0x1p63, 0x1p63);
  auto whole = static_cast<int32_t>(std::clamp(value, -0x1p31, 0x1p31 - 1));
  if (type == DType::UInt8) return static_cast<uint8_t>(whole);
  if (type == DType::Int8) return static_cast<int8_t>(whole);
  return type == DType::Int16 ? static_cast<int16_t>(whole) : whole;
}

Number function_of(double value, const Number& x, const Number& slope) {
  return function_of(value, x, slope, 0, 0);
}

Number function_of(double value, const Number& a, const Number& slope_a, const Number& b,
                   const Number& slope_b) {
  double error = std::abs(value) + carried_error(a, slope_a) + carried_error(b, slope_b);
  return recorded(value, error, {a.node, slope_a}, {b.node, slope_b});
}

Number operator-(const Number& x) { return recorded(-x.value, x.error, {x.node, -1.0}); }

Number operator+(const Number& a, const Number& b) {
  return recorded(a.value + b.value, error_as_term(a) + error_as_term(b), {a.node, 1}, {b.node, 1});
}

Number operator-(const Number& a, const Number& b) { return a + -b; }

Number operator*(const Number& a, const Number& b) {
  return function_of(a.value * b.value, a, b, b, a);
}

Number operator/(const Number& a, const Number& b) {
  double quotient = a.value / b.value;
  Number inverse = function_of(1 / b.value, b.constant(), 1 / b.value / b.value);
  Number rounded = function_of(quotient, a.constant(), inverse, b.constant(), quotient / b.value);
  return function_of(quotient, a, inverse, b, -rounded * inverse);
}

Number abs(const Number& x) {
  return recorded(std::abs(x.value), x.error, {x.node, 1.0 * (x.value > 0) - (x.value < 0)});
}

Number sqrt(const Number& x) {
  double root = std::sqrt(x.value);
  return function_of(root, x, 0.5 / function_of(root, x.constant(), 0.5 / root));
}

// GPUs compute exp2(x * log2(e)), so the argument counts as rounded.
Number exp(const Number& x) {
  double power = std::exp(x.value);
  Number rounded(x.value, error_as_term(x), x.node);
  return function_of(power, rounded, function_of(power, rounded.constant(), power));
}

Number log(const Number& x) { return function_of(std::log(x.value), x, 1 / x.constant()); }

Number log1p(const Number& x) {
  return function_of(std::log1p(x.value), x, 1 / (1 + x.constant()));
}

Number tanh(const Number& x) {
  double value = std::tanh(x.value);
  Number y = function_of(value, x.constant(), 1 - value * value);
  return function_of(value, x, 1 - y * y);
}

Number sigmoid(const Number& x) {
  Number y = 1 / (1 + exp(-x.constant()));
  return recorded(y.value, y.error, {x.node, y * (1 - y)});
}

Number softplus(const Number& x) { return x.value > 0 ? x + log1p(exp(-x)) : log1p(exp(x)); }

Number relu(const Number& x) { return x.value <= 0 ? 0 : x; }

Number erf(const Number& x) {
  Number slope = 2 * std::numbers::inv_sqrtpi * exp(-x.constant() * x.constant());
  return function_of(std::erf(x.value), x, slope);
}

// As with exp, the product exponent * log(base) counts as rounded.
Number pow(const Number& base, const Number& exponent) {
  double value = std::pow(base.value, exponent.value);
  Number log_base = base.value == 0 ? 0 : log(abs(base.constant()));
  Number rounded(exponent.value, error_as_term(exponent), exponent.node);
  Number power = function_of(value, rounded.constant(), value * log_base.value);
  Number slope =
      base.value == 0 ? Number(exponent.value == 1) : exponent.constant() * power / base.constant();
  return function_of(value, base, slope, rounded, power * log_base);
}

Number greatest(const Numbers& values) {
  Number best = values.at(0);
  for (const Number& x : values) {
    if (std::isnan(x.value)) return x;
    if (x.value > best.value) best = x;
  }
  Number total;
  int ties = 0;
  for (const Number& x : values) {
    if (x.value != best.value) continue;
    total = total + x;
    ++ties;
  }
  return ties == 1 ? best : recorded(best.value, best.error, {total.node, Number(1) / ties});
}

Number least(const Numbers& values) {
  Numbers negated;
  for (const Number& x : values) negated.push_back(-x);
  return -greatest(negated);
}

Numbers sum_dot_products(Numbers a, Numbers b, int64_t outputs, DotProducts dots) {
  Numbers out(outputs);
  for (const DotProducts::Start& start : dots.starts) {
    Number total = out[start.out];
    for (int64_t k = 0; k < dots.length; ++k) {
      add_product(total, a[start.a + k * dots.step_a], b[start.b + k * dots.step_b]);
    }
    out[start.out] = total;
  }
  auto varies = [](const Number& x) { return x.node >= 0; };
  if (outputs == 0 || (std::ranges::none_of(a, varies) && std::ranges::none_of(b, varies))) {
    return out;
  }
  for (Number& x : out) x = variable(x);
  int32_t first = out[0].node;
  bulk_steps[first] = [a = std::move(a), b = std::move(b), dots = std::move(dots),
                       first](Numbers& gradients) {
    for (const DotProducts::Start& start : dots.starts) {
      Number gradient = gradients[first + start.out];
      for (int64_t k = 0; k < dots.length; ++k) {
        const Number& left = a[start.a + k * dots.step_a];
        const Number& right = b[start.b + k * dots.step_b];
        if (left.node >= 0) add_product(gradients[left.node], gradient, right);
        if (right.node >= 0) add_product(gradients[right.node], gradient, left);
      }
    }
  };
  return out;
}

Number variable(Number x) {
  x.node = static_cast<int32_t>(tape.size());
  tape.emplace_back();
  return x;
}

Numbers differentiate(const Numbers& outputs, const Numbers& weights) {
  Numbers gradients(tape.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].node >= 0) add_product(gradients[outputs[i].node], weights[i], 1);
  }
  for (auto node = static_cast<int32_t>(tape.size()) - 1; node >= 0; --node) {
    if (auto step = bulk_steps.find(node); step != bulk_steps.end()) step->second(gradients);
    Number gradient = gradients[node];
    if (gradient.value == 0 && gradient.error == 0) continue;
    for (const Edge& edge : tape[node].edges) {
      if (edge.node < 0) continue;
      Number& total = gradients[edge.node];
      bool passes_through = edge.slope.error == 0 && std::abs(edge.slope.value) == 1;
      if (passes_through) {
        total = total + (edge.slope.value > 0 ? gradient : -gradient);
      } else {
        add_product(total, gradient, edge.slope);
      }
    }
  }
  tape.clear();
  bulk_steps.clear();
  return gradients;
}

}  // namespace reference
