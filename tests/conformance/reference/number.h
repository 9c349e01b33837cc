// The scalar that the reference computes with: a float64 value, a bound on what rounding may do to
// it, and a place on a tape, from which gradients follow by the chain rule.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "anydnn/dtype.h"

namespace reference {

struct Number {
  Number(double value = 0, double error = 0, int32_t node = -1)
      : value(value), error(error), node(node) {}

  Number constant() const { return {value, error}; }

  double value;
  /// To first order, how far the value moves if each product, function and term of a sum behind
  /// it is off by a relative 1. Zero for inputs and their copies, which must come out exactly.
  double error;
  int32_t node;  // -1 for a constant
};

using Numbers = std::vector<Number>;

/// What a cast to `type` gives: floats round to nearest even, integers truncate and wrap.
double round_to(anydnn::DType type, double value);

/// A function's result, from its value and its derivatives with respect to its arguments.
Number function_of(double value, const Number& x, const Number& slope);
Number function_of(double value, const Number& a, const Number& slope_a, const Number& b,
                   const Number& slope_b);

Number operator-(const Number& x);
Number operator+(const Number& a, const Number& b);
Number operator-(const Number& a, const Number& b);
Number operator*(const Number& a, const Number& b);
Number operator/(const Number& a, const Number& b);

Number abs(const Number& x);
Number sqrt(const Number& x);
Number exp(const Number& x);
Number log(const Number& x);
Number log1p(const Number& x);
Number tanh(const Number& x);
Number sigmoid(const Number& x);
Number softplus(const Number& x);
Number relu(const Number& x);
Number erf(const Number& x);
Number pow(const Number& base, const Number& exponent);
/// NaN wins, and equal values share the gradient.
Number greatest(const Numbers& values);
Number least(const Numbers& values);

/// Dot products of one length, kept off the tape, which a node per product would swamp.
struct DotProducts {
  struct Start {
    int64_t out, a, b;
  };
  int64_t length = 0;
  int64_t step_a = 1;
  int64_t step_b = 1;
  std::vector<Start> starts;  // each adds into its output
};
Numbers sum_dot_products(Numbers a, Numbers b, int64_t outputs, DotProducts dots);

/// A number to differentiate with respect to.
Number variable(Number x);
/// The gradient of the sum of `outputs` times `weights`, indexed by node. Clears the tape.
Numbers differentiate(const Numbers& outputs, const Numbers& weights);

}  // namespace reference
