// Integer and boolean arithmetic, casts, type promotion and creation.
#include <cstring>

#include "conformance/harness.h"

namespace conformance {
namespace {

using enum DType;
using Integers = std::vector<int64_t>;
using Wide = __int128;

TYPED_SUITE(IntegerMaths, kIntegerTypes);
TYPED_SUITE(Cast, kAllTypes);
TYPED_SUITE(Creation, kAllTypes);
using Promotion = Conformance;
using Arange = Conformance;
using BooleanMaths = Conformance;

int64_t wrapped(DType type, Wide value) {
  switch (type) {
    case Bool:
    case UInt8: return static_cast<uint8_t>(value);
    case Int8: return static_cast<int8_t>(value);
    case Int16: return static_cast<int16_t>(value);
    case Int32: return static_cast<int32_t>(value);
    default: return static_cast<int64_t>(value);
  }
}

// Doubles cannot hold every int64, so integers have their own way to the device and back.
Tensor upload_integers(const Integers& values, DType type) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&bytes[i * size_of(type)], &values[i], size_of(type));
  }
  return from_bytes(bytes, {std::ssize(values)}, type);
}

Integers download_integers(const Tensor& tensor) {
  size_t width = size_of(tensor.dtype());
  std::vector<std::byte> bytes(tensor.numel() * width);
  tensor.read(bytes);
  Integers values(tensor.numel());
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&values[i], &bytes[i * width], width);
    values[i] = wrapped(tensor.dtype(), values[i]);
  }
  return values;
}

Integers edge_values(DType type) {
  Integers values = {0,  1,  -1, 2,   -2,       3,         7,
                     -7, 31, 33, 100, 42309891, -16777217, 0x1234567890abcdef};
  for (int bit : {7, 15, 31, 63}) {
    values.push_back(wrapped(Int64, Wide{1} << bit));
    values.push_back(wrapped(Int64, (Wide{1} << bit) - 1));
  }
  for (int64_t& value : values) value = wrapped(type, value);
  return values;
}

Wide floored_rest(Wide a, Wide b) { return b == 0 ? 0 : (a % b + b) % b; }

Wide power(Wide base, Wide exponent) {
  if (exponent < 0) return base * base == 1 ? power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  Wide half = power(wrapped(Int64, base * base), exponent / 2);
  return wrapped(Int64, exponent % 2 == 0 ? half : half * base);
}

struct IntegerOp {
  const char* name;
  bool gives_bool;
  Tensor (*on_device)(const Tensor&, const Tensor&);
  Wide (*on_host)(Wide, Wide);
};

#define INTEGER_OP(call, gives_bool, meaning)                                                  \
  IntegerOp {                                                                                  \
    #call, gives_bool, [](const Tensor& a, [[maybe_unused]] const Tensor& b) { return call; }, \
        []([[maybe_unused]] Wide a, [[maybe_unused]] Wide b) -> Wide { return meaning; }       \
  }

const IntegerOp kIntegerOps[] = {
    INTEGER_OP(add(a, b), false, a + b),
    INTEGER_OP(sub(a, b), false, a - b),
    INTEGER_OP(mul(a, b), false, a* b),
    INTEGER_OP(floor_divide(a, b), false, b == 0 ? 0 : (a - floored_rest(a, b)) / b),
    INTEGER_OP(remainder(a, b), false, floored_rest(a, b)),
    INTEGER_OP(fmod(a, b), false, b == 0 ? 0 : a % b),
    INTEGER_OP(pow(a, b), false, power(a, b)),
    INTEGER_OP(minimum(a, b), false, a < b ? a : b),
    INTEGER_OP(maximum(a, b), false, a < b ? b : a),
    INTEGER_OP(bitwise_and(a, b), false, a& b),
    INTEGER_OP(bitwise_or(a, b), false, a | b),
    INTEGER_OP(bitwise_xor(a, b), false, a ^ b),
    INTEGER_OP(shift_left(a, b), false, b < 0 || b > 63 ? 0 : a << b),
    INTEGER_OP(shift_right(a, b), false, a >> (b < 0 || b > 63 ? 63 : b)),
    INTEGER_OP(bitwise_not(a), false, ~a),
    INTEGER_OP(neg(a), false, -a),
    INTEGER_OP(abs(a), false, a < 0 ? -a : a),
    INTEGER_OP(sign(a), false, (a > 0) - (a < 0)),
    INTEGER_OP(square(a), false, a* a),
    INTEGER_OP(floor(round(ceil(trunc(a)))), false, a),
    INTEGER_OP(relu(a), false, a < 0 ? 0 : a),
    INTEGER_OP(clamp(a, 2, 50), false, a < 2 ? 2 : std::min<Wide>(a, 50)),
    INTEGER_OP(where(lt(a, b), b, 5), false, a < b ? b : 5),
    INTEGER_OP(eq(a, b), true, a == b),
    INTEGER_OP(ne(a, b), true, a != b),
    INTEGER_OP(lt(a, b), true, a < b),
    INTEGER_OP(le(a, b), true, a <= b),
    INTEGER_OP(gt(a, b), true, a > b),
    INTEGER_OP(ge(a, b), true, a >= b),
    INTEGER_OP(logical_and(a, b), true, a != 0 && b != 0),
    INTEGER_OP(logical_or(a, b), true, a != 0 || b != 0),
    INTEGER_OP(logical_xor(a, b), true, (a != 0) != (b != 0)),
    INTEGER_OP(logical_not(a), true, a == 0),
    INTEGER_OP(logical_or(isnan(a), isinf(a)), true, false),
};

TEST_P(IntegerMaths, OnEveryPairOfEdgeValues) {
  Integers left, right;
  for (int64_t a : edge_values(type())) {
    for (int64_t b : edge_values(type())) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  Tensor a = upload_integers(left, type());
  Tensor b = upload_integers(right, type());
  Tensors results;
  for (const IntegerOp& op : kIntegerOps) results.push_back(op.on_device(a, b));
  for (size_t k = 0; k < results.size(); ++k) {
    const IntegerOp& op = kIntegerOps[k];
    EXPECT_EQ(results[k].dtype(), op.gives_bool ? Bool : type()) << op.name;
    Integers got = download_integers(results[k]);
    for (size_t i = 0; i < got.size(); ++i) {
      int64_t expected = wrapped(type(), op.on_host(left[i], right[i]));
      EXPECT_EQ(got[i], expected) << op.name << " of " << left[i] << " and " << right[i];
      if (got[i] != expected) break;
    }
  }
}

TEST_P(IntegerMaths, WrapsInsideAFusedChain) {
  Integers values = edge_values(type());
  Tensor x = upload_integers(values, type());
  Tensor result = shift_right(x * x + x, 3);
  for (int64_t& value : values) value = wrapped(type(), Wide{value} * value + value) >> 3;
  EXPECT_EQ(download_integers(result), values);
}

TEST_P(IntegerMaths, CastsWrap) {
  Tensor x = upload_integers(edge_values(type()), type());
  Tensors results;
  for (DType target : kIntegerTypes) results.push_back(x.to(target));
  for (const Tensor& result : results) {
    Integers expected = edge_values(type());
    for (int64_t& value : expected) value = wrapped(result.dtype(), value);
    EXPECT_EQ(download_integers(result), expected) << name_of(result.dtype());
  }
}

TEST_P(IntegerMaths, RealFunctionsGiveFloat32) {
  Operand a = whole({37}, 1, 9, type());
  Operand b = whole({37}, 1, 9, type());
  expect(NAMED("div"), a.tensor / b.tensor, a.values.to(Float32) / b.values);
  expect(NAMED("exp"), exp(a.tensor), exp(a.values.to(Float32)));
  expect(NAMED("times 0.5"), a.tensor * 0.5, a.values.to(Float32) * 0.5);
}

TEST_P(IntegerMaths, ComparesWithNumbersBeyondTheType) {
  Tensor x = tensor_of({0, 1, 100}, type());
  for (int64_t large : {int64_t{257}, int64_t{65537}, (int64_t{1} << 32) + 1}) {
    expect(NAMED("lt"), lt(x, large), array_of({1, 1, 1}, {3}, Bool));
    expect(NAMED("eq"), eq(x, large), array_of({0, 0, 0}, {3}, Bool));
  }
}

TEST_P(IntegerMaths, MatrixProductWraps) {
  Operand a = whole({2, 5, 33}, -50, 50, type());
  Operand b = whole({33, 7}, -50, 50, type());
  check({a, b}, BOTH(matmul(x[0], x[1])));
}

TEST_F(BooleanMaths, TruthTables) {
  Tensor a = tensor_of({0, 0, 1, 1}, Bool);
  Tensor b = tensor_of({0, 1, 0, 1}, Bool);
  auto truth = [](const Values& values) { return array_of(values, {4}, Bool); };
  for (const Tensor& either : {a + b, maximum(a, b), bitwise_or(a, b), logical_or(a, b)}) {
    expect(NAMED("or"), either, truth({0, 1, 1, 1}));
  }
  for (const Tensor& both : {a * b, minimum(a, b), bitwise_and(a, b), logical_and(a, b)}) {
    expect(NAMED("and"), both, truth({0, 0, 0, 1}));
  }
  for (const Tensor& one : {ne(a, b), bitwise_xor(a, b), logical_xor(a, b)}) {
    expect(NAMED("xor"), one, truth({0, 1, 1, 0}));
  }
  expect(NAMED("not"), bitwise_not(a), truth({1, 1, 0, 0}));
  expect(NAMED("lt"), lt(a, b), truth({0, 1, 0, 0}));
  expect(NAMED("ge"), ge(a, b), truth({1, 0, 1, 1}));
}

TEST_P(Cast, ToEveryType) {
  // Ties of both 16-bit types, the edges of every range, and float16's denormals.
  Values values = {0,     0.5,   0.99, 1,          1.5,        2.5,      127,        128,
                   255,   257,   259,  2049,       2051,       32767,    32768,      65504,
                   65519, 65520, 1e-5, 6e-8,       0x1p-25,    0x1p31,   0x1p24 + 1, 1 + 0x1p-11,
                   1e10,  1e-30, 3e38, 1 + 0x3p-8, 0x1p40 + 1, INFINITY, NAN};
  for (double x : Values(values)) values.push_back(-x);
  if (type() == Int64) std::erase_if(values, [](double x) { return std::abs(x) > 0x1p30; });
  Operand source = exactly(values).constant();
  take_every_check();
  for (DType target : kAllTypes) {
    if (Device().supports(target)) check({source}, BOTH(x[0].to(target)));
  }
}

TEST_P(Cast, RoundsInsideAFusedChain) {
  take_every_check();
  DType wide = std::max(type(), Float32);
  DType narrow = std::min(type(), Float32);
  Operand source = uniform({67}, 0, 120, wide);
  check({source.constant()}, BOTH((x[0] * 2).to(narrow).to(wide) * 0.5));
  check({source.constant()}, BOTH((x[0] + 1).to(narrow).to(wide)));
  check({source}, BOTH(x[0].to(narrow)));
}

TEST_P(Cast, ReadsOutInRowMajorOrder) {
  Operand source = uniform({3, 5}).placed(Placement::Reversed);
  std::vector<float> got = source.tensor.to_vector<float>();
  EXPECT_EQ(mismatch(Values(got.begin(), got.end()), source.values.to(Float32)), "");
  EXPECT_EQ(select(select(source.tensor, 0, 2), 0, 1).item(), source.values.at({2, 1}).value);
  Tensor back = source.tensor.to(Device("cpu")).to(Device());
  expect(NAMED("to cpu and back"), back, source.values);
}

DType promoted(DType a, DType b) {
  if (a > b) return promoted(b, a);
  if (a == UInt8 && b == Int8) return Int16;
  return a == Float16 && b == BFloat16 ? Float32 : b;
}

int category(DType type) { return type == Bool ? 0 : is_floating(type) ? 2 : 1; }

TEST_F(Promotion, BetweenTensors) {
  for (DType a : kAllTypes) {
    for (DType b : kAllTypes) {
      if (!Device().supports(a) || !Device().supports(b)) continue;
      SCOPED_TRACE(text("{} and {}", a, b));
      Tensor vector = tensor_of({1, 1}, a);
      Tensor other = tensor_of({1, 1}, b);
      Tensor zero_d = select(other, 0, 0);
      DType both = promoted(a, b);
      EXPECT_EQ((vector * other).dtype(), both);
      EXPECT_EQ(cat({vector, other}).dtype(), both);
      EXPECT_EQ(where(lt(vector, other), vector, other).dtype(), both);
      EXPECT_EQ((vector / other).dtype(), is_floating(both) ? both : Float32);
      // A tensor without dimensions counts only if its category is higher.
      EXPECT_EQ((vector * zero_d).dtype(), category(b) > category(a) ? b : a);
      EXPECT_EQ((select(vector, 0, 0) * zero_d).dtype(), both);
    }
  }
}

TEST_F(Promotion, WithHostNumbers) {
  for (DType type : kAllTypes) {
    if (!Device().supports(type)) continue;
    Tensor x = tensor_of({1, 1}, type);
    EXPECT_EQ((x * true).dtype(), type);
    EXPECT_EQ((x * 2).dtype(), type == Bool ? Int64 : type);
    EXPECT_EQ((x * 2.0).dtype(), is_floating(type) ? type : Float32);
  }
}

TEST_F(Promotion, ComputesInThePromotedType) {
  expect(NAMED("uint8 + int8"), tensor_of({255, 0}, UInt8) + tensor_of({127, -128}, Int8),
         array_of({382, -128}, {2}, Int16));
  expect(NAMED("uint8 < int8"), lt(tensor_of({255, 0}, UInt8), tensor_of({-1, 1}, Int8)),
         array_of({0, 1}, {2}, Bool));
  expect(NAMED("float16 + bfloat16"), tensor_of({2047}, Float16) + tensor_of({0x1p20}, BFloat16),
         array_of({0x1p20 + 2047}, {1}, Float32));
  check({uniform({33}, -1, 1, Float16), uniform({33})}, BOTH(x[0] * x[1]));
  check({whole({33}, -9, 9, Int32), uniform({33}, -1, 1, BFloat16)}, BOTH(x[0] * x[1]));
}

TEST_P(Creation, Constants) {
  auto filled = [&](const Dims& shape, double value) {
    return array_of(Values(shape.product(), value), shape, type());
  };
  for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{3, 343}}) {
    expect(NAMED("zeros"), zeros(shape, type()), filled(shape, 0));
    expect(NAMED("ones"), ones(shape, type()), filled(shape, 1));
    expect(NAMED("full"), full(shape, 7.3, type()), filled(shape, 7.3));
    EXPECT_EQ(empty(shape, type()).shape(), shape);
  }
  expect(NAMED("eye"), eye(5, type()),
         generate({5, 5}, type(), [](Dims at) { return at[0] == at[1]; }));

  Tensor like = empty_strided({2, 3, 4}, {1, 8, 2}, type());
  Tensors alike = {zeros_like(like), ones_like(like), full_like(like, 2), empty_like(like)};
  for (const Tensor& x : alike) EXPECT_EQ(x.strides(), like.strides());
  for (int i = 0; i < 3; ++i) expect(NAMED("alike"), alike[i], filled(like.shape(), i));
}

TEST_F(Arange, CountsInTheTypeItIsGiven) {
  expect(NAMED("up"), arange(0, 5), array_of({0, 1, 2, 3, 4}, {5}, Int64));
  expect(NAMED("down"), arange(5, -2, -3, Int8), array_of({5, 2, -1}, {3}, Int8));
  expect(NAMED("empty"), arange(3, 3), array_of({}, {0}, Int64));
  expect(NAMED("fractions"), arange(-0.5, 0.6, 0.25, Float16),
         array_of({-0.5, -0.25, 0, 0.25, 0.5}, {5}, Float16));
  expect(NAMED("long"), arange(0, 70001, 1, Float32),
         generate({70001}, Float32, [](Dims at) { return at[0]; }));
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  EXPECT_EQ(download_integers(arange(kLarge, kLarge + 2)), (Integers{kLarge, kLarge + 1}));
  EXPECT_EQ(full({}, kLarge, Int64).item<int64_t>(), kLarge);
}

}  // namespace
}  // namespace conformance
