#include "maths/weak_driver.h"

#include <bit>
#include <cmath>
#include <random>

#include "core/fail.h"
#include "kernels/scalar/maths.h"

namespace maths_test {
namespace {

using namespace anydnn;
using namespace anydnn::ir;

template <typename T>
using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
T from_bits(uint64_t bits) {
  return std::bit_cast<T>(static_cast<Word<T>>(bits));
}

template <typename T>
uint64_t to_bits(T value) {
  return std::bit_cast<Word<T>>(value);
}

/// Calls `function` with a zero of the C++ type for `type`.
uint64_t with_type(Type type, const auto& function) {
  switch (type) {
    case Type::I32: return function(int32_t{});
    case Type::I64: return function(int64_t{});
    case Type::F32: return function(float{});
    case Type::F64: return function(double{});
    case Type::U64: return function(uint64_t{});
    default: return function(uint32_t{});
  }
}

class Interpreter {
 public:
  Interpreter(Fma fma, MapOp op, Type type) : fma_(fma) {
    Builder b(1);
    Values args = {b.parameter(type, {})};
    if (arity(op) == 2) args.push_back(b.parameter(type, {}));
    const int last = Variable(kernels::apply(op, args)).handle().id();
    partners_.resize(last + 1);
    values_.resize(last + 1);
    std::vector<int> open;
    for (int id = 0; id <= last; ++id) {
      const Op kind = body_.emplace_back(b.instruction(id)).op;
      if (kind == Op::Constant) values_[id] = body_[id].immediate;
      if (kind == Op::If || kind == Op::Loop) open.push_back(id);
      if (kind != Op::End) continue;
      partners_[id] = open.back();
      partners_[open.back()] = id;
      open.pop_back();
    }
  }

  uint64_t operator()(uint64_t a, uint64_t b) {
    for (int id = 0; id < body_.size(); ++id) {
      const Instruction& step = body_[id];
      switch (step.op) {
        case Op::Constant: break;
        case Op::Parameter: values_[id] = step.immediate == 0 ? a : b; break;
        case Op::Set: values_[step.args[0]] = arg(step, 1); break;
        case Op::If: id = arg(step, 0) != 0 ? id : partners_[id]; break;
        case Op::Loop:
          values_[id] = arg(step, 0);
          if (values_[id] >= arg(step, 1)) id = partners_[id];
          break;
        case Op::End:
          if (const Instruction& start = body_[partners_[id]]; start.op == Op::Loop) {
            values_[partners_[id]] += arg(start, 2);
            if (values_[partners_[id]] < arg(start, 1)) id = partners_[id];
          }
          break;
        default: values_[id] = compute(step);
      }
    }
    return values_.back();
  }

 private:
  uint64_t arg(const Instruction& step, int i) const {
    return step.args[i] < 0 ? 0 : values_[step.args[i]];
  }

  uint64_t compute(const Instruction& step) {
    const uint64_t a = arg(step, 0), b = arg(step, 1), c = arg(step, 2);
    switch (step.op) {
      case Op::Variable:
      case Op::Get:
      case Op::Bitcast: return a;
      case Op::Word: return static_cast<uint32_t>(a >> (32 * step.immediate));
      case Op::Select: return a != 0 ? b : c;
      default:
        if (step.op == Op::Not && step.type == Type::Bool) return a ^ 1;
        return with_type(body_[step.args[0]].type, [&]<typename T>(T) {
          return compute(step, flush(from_bits<T>(a)), flush(from_bits<T>(b)),
                         flush(from_bits<T>(c)));
        });
    }
  }

  template <typename T>
  uint64_t compute(const Instruction& step, T a, T b, T c) {
    switch (step.op) {
      case Op::Equal: return a == b;
      case Op::NotEqual: return a != b;
      case Op::Less: return a < b;
      case Op::LessEqual: return a <= b;
      case Op::IsNan: return std::isnan(a);
      case Op::Convert:
        return with_type(step.type, [&]<typename To>(To) { return to_bits(static_cast<To>(a)); });
      case Op::Min: return to_bits(random_() % 2 == 0 ? std::min(a, b) : std::min(b, a));
      case Op::Max: return to_bits(random_() % 2 == 0 ? std::max(a, b) : std::max(b, a));
      default: return to_bits(flush(arithmetic(step.op, a, b, c)));
    }
  }

  template <std::integral T>
  T arithmetic(Op op, T a, T b, T) {
    const Word<T> x = a, y = b;  // these wrap
    switch (op) {
      case Op::Add: return x + y;
      case Op::Sub: return x - y;
      case Op::Mul: return x * y;
      case Op::Rem: return x % y;
      case Op::And: return x & y;
      case Op::Or: return x | y;
      case Op::Xor: return x ^ y;
      case Op::Not: return ~x;
      case Op::Neg: return -x;
      case Op::ShiftLeft: return x << y;
      case Op::ShiftRight: return a >> y;
      default: fail(ErrorKind::Internal, "no model of integer op {}", static_cast<int>(op));
    }
  }

  template <std::floating_point T>
  T arithmetic(Op op, T a, T b, T c) {
    const long double wide = a;
    switch (op) {
      case Op::Add: return a + b;
      case Op::Sub: return a - b;
      case Op::Mul: return a * b;
      case Op::Fma: return fma_ == Fma::Fused ? std::fma(a, b, c) : flush(a * b) + c;
      case Op::Neg: return -a;
      case Op::Abs: return std::abs(a);
      case Op::Trunc: return std::trunc(a);
      case Op::RoundEven: return std::nearbyint(a);
      case Op::Div: return flush(1 / b) == 0 ? a * (1 / b * 0) : blur<T>(wide / b, 2.5);
      case Op::Sqrt: return blur<T>(std::sqrt(wide), 4);
      case Op::Rsqrt: return blur<T>(1 / std::sqrt(wide), 2);
      case Op::Exp2: return blur<T>(std::exp2(wide), 3 + 2 * std::min<T>(std::abs(a), 200));
      default: fail(ErrorKind::Internal, "no model of float op {}", static_cast<int>(op));
    }
  }

  /// Errs by up to `ulps` of float32, rounding included.
  template <typename T>
  T blur(long double exact, double ulps) {
    if (!std::isnormal(exact)) return exact;
    const double error = std::uniform_real_distribution(0.5 - ulps, ulps - 0.5)(random_);
    const T result = exact + std::ldexp(error * 0x1p-23L, std::ilogb(exact));
    // A result that is rounded in a higher binade might err by more.
    return std::ilogb(result) > std::ilogb(exact) ? exact : result;
  }

  template <typename T>
  static T flush(T value) {
    return std::fpclassify(value) == FP_SUBNORMAL ? value * 0 : value;
  }

  Fma fma_;
  std::vector<Instruction> body_;
  std::vector<int> partners_;  // the other end of each block
  std::vector<uint64_t> values_;
  std::minstd_rand random_;
};

}  // namespace

template <typename T>
std::vector<T> run_on_weak_driver(Fma fma, MapOp op, const std::vector<T>& a,
                                  const std::vector<T>& b) {
  Interpreter interpreter(fma, op, kernels::value_type(dtype_of<T>()));
  std::vector<T> results(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    results[i] = from_bits<T>(interpreter(to_bits(a[i]), to_bits(b[i])));
  }
  return results;
}

template std::vector<float> run_on_weak_driver(Fma, MapOp, const std::vector<float>&,
                                               const std::vector<float>&);
template std::vector<double> run_on_weak_driver(Fma, MapOp, const std::vector<double>&,
                                                const std::vector<double>&);

}  // namespace maths_test
