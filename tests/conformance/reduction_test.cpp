// Reductions, scans, sorting and softmax.
#include "conformance/harness.h"

namespace conformance {
namespace {

using enum Placement;

TYPED_SUITE(Reduce, kAllTypes);
TYPED_SUITE(Statistics, kFloatingTypes);
TYPED_SUITE(Scan, kAllTypes);
TYPED_SUITE(Sort, kAllTypes);

struct Case {
  Dims shape;
  Dims dims;
  Placement placement = Contiguous;
  bool keep_dims = false;
};

const std::vector<Case> kBasicCases = {
    {{5, 67}, {-1}},
    {{67, 5, 3}, {0, 2}, Contiguous, true},
};

// Long enough to be split over workgroups, with and without vector alignment.
const std::vector<Case> kLongCases = {
    {{131072}, {}}, {{100003}, {0}}, {{3, 20001}, {1}}, {{4096, 16}, {0}}, {{9001, 3}, {0}},
};

const std::vector<Case> kOtherCases = {
    {{}, {}},
    {{1}, {0}},
    {{4, 1, 3}, {1}},
    {{3000, 3}, {1}},
    {{64, 256}, {1}},
    {{33, 1025}, {1}, Offset},
    {{7, 1031}, {0}},
    {{5, 33, 9}, {1}, Gapped},
    {{6, 50, 7}, {}, Reversed, true},
    {{8, 32, 9, 9}, {0, 2, 3}, ChannelsLast},
    {{2, 3, 2, 3, 2, 3}, {0, 2, 4}},
    {{0, 4}, {1}},
};

TEST_P(Reduce, Sum) {
  for (const auto* cases : {&kBasicCases, &kLongCases, &kOtherCases}) {
    for (const Case& c : *cases) {
      check({uniform(c.shape).placed(c.placement)}, BOTH(sum(x[0], c.dims, c.keep_dims)));
    }
  }
  check({uniform({3, 1})}, BOTH(sum(expand(x[0], {2, 3, 9}), {0, 2})));
  check({uniform({3, 0})}, BOTH(sum(x[0], {1})));
  check({whole({5000}, 1, 9, type())}, BOTH(sum(x[0])));  // past 8- and 16-bit accumulators
}

TEST_P(Reduce, Extremes) {
  for (const Case& c : kBasicCases) {
    check({uniform(c.shape)}, BOTH(amax(x[0], c.dims, c.keep_dims)));
    check({uniform(c.shape)}, BOTH(amin(x[0], c.dims, c.keep_dims)));
  }
  for (const Case& c : kLongCases) check({uniform(c.shape).constant()}, BOTH(amax(x[0], c.dims)));
  // No extreme may come from an accumulator's starting value.
  check({whole({5, 67}, 1, 100, type())}, BOTH(amin(x[0], {1})));
  check({whole({5, 67}, -100, -1, type())}, BOTH(amax(x[0], {1})));
  check({uniform({})}, BOTH(amax(x[0])));
}

TEST_P(Reduce, PositionsOfExtremes) {
  if (type() == DType::Bool) return check({uniform({9})}, BOTH(argmax(x[0].to(DType::UInt8))));
  // Few distinct values, so the first of many ties must win.
  for (const Dims& shape : {Dims{5, 67}, Dims{3, 40001}, Dims{2048, 8}}) {
    Operand a = whole(shape, 0, 60, type());
    check({a}, BOTH(argmax(x[0], 1)));
    check({a}, BOTH(argmin(x[0], 0, true)));
  }
  check({uniform({7, 9, 11}).placed(Reversed)}, BOTH(argmax(x[0])));
  check({uniform({100003})}, BOTH(argmin(x[0])));
  check({uniform({})}, BOTH(argmin(x[0])));
}

TEST_P(Reduce, ProductAndTruth) {
  Operand factors = is_floating(type()) ? uniform({9, 13}, 0.5, 1.6) : whole({9, 13}, 1, 4, type());
  check({factors}, BOTH(prod(x[0], {1})));
  check({factors}, BOTH(prod(x[0], {0}, true)));
  check({exactly({2, 0, 3, 0, 0, 3, 1, 2, 3}, {3, 3})}, BOTH(prod(x[0], {1})));
  check({uniform({2, 0})}, BOTH(prod(x[0], {1})));
  for (const Dims& shape : {Dims{40, 3}, Dims{2, 0}}) {
    Operand bits = whole(shape, 0, 1, type());
    check({bits}, BOTH(any(x[0], {1})));
    check({bits}, BOTH(all(x[0], {1}, true)));
  }
  Operand last_only = generate({70001}, type(), [](Dims at) { return at[0] == 70000; });
  check({last_only.constant()}, BOTH(any(x[0])));
}

TEST_P(Statistics, Moments) {
  for (const Case& c : kBasicCases) {
    Operand a = uniform(c.shape, -1, 2);
    check({a}, BOTH(mean(x[0], c.dims, c.keep_dims)));
    check({a}, BOTH(var(x[0], c.dims, c.keep_dims)));
    check_composite({a}, BOTH(stddev(x[0], c.dims, c.keep_dims, 0)));
    check_composite({a}, BOTH(logsumexp(x[0], c.dims, c.keep_dims)));
  }
  for (const Case& c : kLongCases) {
    check({uniform(c.shape, 1, 3).constant()}, BOTH(var(x[0], c.dims)));
  }
  check({uniform({100003}, 1, 3).constant()}, BOTH(mean(x[0])));
  check({uniform({3, 0})}, BOTH(mean(x[0], {1})));
  check({uniform({3, 1}).constant()}, BOTH(var(x[0], {1})));
}

TEST_P(Statistics, LargeMeanWithSmallVariance) {
  for (const Dims& shape : {Dims{5, 67}, Dims{2, 30001}}) {
    check({uniform(shape, 999, 1003).constant()}, BOTH(var(x[0], {1})));
  }
}

TEST_P(Statistics, Norms) {
  for (double order : {2.0, 1.0, 3.0, 0.5, 0.0, HUGE_VAL, -HUGE_VAL}) {
    check_composite({uniform({5, 23}, -2, 2)}, BOTH(vector_norm(x[0], order, {1})));
  }
  check({uniform({3000}, 100, 300)}, BOTH(vector_norm(x[0])));  // the squares pass float16's range
  check({exactly({0, 0, 0})}, BOTH(vector_norm(x[0])));
}

TEST_P(Statistics, SpecialValues) {
  for (int64_t length : {67, 20001}) {
    // Row by row: NaN in two places, an infinity, both infinities, and only -infinity.
    Array values = uniform({4, length}).values;
    values.at({0, length / 2}) = values.at({0, length - 1}) = NAN;
    values.at({1, 3}) = values.at({2, 5}) = INFINITY;
    values.at({2, length - 2}) = -INFINITY;
    fill_(select(values, 0, 3), -INFINITY);
    check({Operand(values).constant()}, NAMED("reductions of special values"), [](const auto& x) {
      return std::vector{sum(x[0], {1}),  amax(x[0], {1}), amin(x[0], {1}),
                         argmax(x[0], 1), argmin(x[0], 1), logsumexp(x[0], {1})};
    });
  }
}

TEST_P(Statistics, Softmax) {
  const Case kCases[] = {
      {{5, 67}, {1}},    {{130, 10}, {-1}}, {{4, 1024}, {1}},          {{2, 20001}, {1}},
      {{3, 33, 5}, {1}}, {{3, 1}, {1}},     {{2, 9, 7}, {-2}, Gapped}, {{0, 4}, {1}}};
  for (const Case& c : kCases) {
    Operand a = uniform(c.shape, -4, 4).placed(c.placement);
    check({a}, BOTH(softmax(x[0], c.dims[0])));
    if (c.shape.size() == 2 && c.placement == Contiguous) {
      check({a}, BOTH(log_softmax(x[0], c.dims[0])));
    }
  }
  Operand extreme = exactly({1e4, 1e4 - 8, -1e4, -1e4, -1e4, -1e4, 0, -INFINITY, 1}, {3, 3});
  check({extreme.constant()}, BOTH(softmax(x[0])));
  check({extreme.constant()}, BOTH(log_softmax(x[0])));
}

TEST_P(Statistics, FusedWithProducersAndConsumers) {
  Operands pair = {uniform({33, 130}), uniform({33, 130})};
  check_composite(pair, BOTH(tanh(sum(x[0] * x[1], {1}) * 0.25)));
  check_composite(pair, BOTH(x[0] - mean(exp(x[1]), {1}, true)));
  check_composite(pair, BOTH(x[0] * sum(x[1], {0}) + sum(x[1], {1}, true)));
  check_composite(pair, BOTH(sum(abs(sum(x[0] - x[1], {0})))));
}

TEST_P(Scan, RunningSums) {
  const Case kCases[] = {{{5, 67}, {1}},        {{3, 2048}, {-1}}, {{70001}, {0}},
                         {{2, 16384}, {1}},     {{1500, 3}, {1}},  {{33, 5, 3}, {0}},
                         {{4, 9}, {1}, Gapped}, {{}, {0}},         {{2, 0}, {1}}};
  for (const Case& c : kCases) {
    check({uniform(c.shape).placed(c.placement)}, BOTH(cumsum(x[0], c.dims[0])));
  }
}

TEST_P(Scan, RunningProducts) {
  if (!is_floating(type())) return check({whole({3, 25}, 1, 3, type())}, BOTH(cumprod(x[0], 1)));
  check({uniform({5, 19}, 0.6, 1.5)}, BOTH(cumprod(x[0], 1)));
  check({uniform({5001, 2}, 0.99, 1.01).constant()}, BOTH(cumprod(x[0], 0)));
  check({exactly({2, 0, 3, 4, 2, 0, 3, 0, 0, 1, 2, 3}, {3, 4})}, BOTH(cumprod(x[0], 1)));
}

// Small integers and 16-bit floats tie often, which tests stability.
TEST_P(Sort, Lengths) {
  for (const Dims& shape : {Dims{5, 67}, Dims{300, 2}, Dims{3, 1}, Dims{3, 256}, Dims{2, 1025},
                            Dims{2, 8192}, Dims{20011}, Dims{2, 0}}) {
    check({uniform(shape).constant()}, BOTH(sort(x[0])));
    check({whole(shape, 0, 9, type()).constant()}, BOTH(sort(x[0], -1, true)));
  }
}

TEST_P(Sort, LongLinesGoByRadix) {
  if (coverage() == Coverage::SoftwareDriver && type() != DType::Float32 && type() != DType::Int64)
    GTEST_SKIP() << "needs CONFORMANCE_FULL";
  Array values = uniform({is_floating(type()) && size_of(type()) == 2 ? 17001 : 66001, 2}).values;
  if (is_floating(type())) {
    for (int64_t place : {8000, 5}) {
      values.at({place, 0}) = NAN;
      values.at({place + 1, 0}) = -INFINITY;
      values.at({place + 2, 0}) = place % 2 == 0 ? 0.0 : -0.0;
    }
  }
  check({Operand(values).constant()}, BOTH(sort(x[0], 0, size_of(type()) == 4)));
}

TEST_P(Sort, OtherDimensionsAndGradients) {
  check({uniform({33, 3, 5})}, BOTH(sort(x[0], 0)));
  check({uniform({4, 19}).placed(Gapped)}, BOTH(sort(x[0], 1, true)));
  check({uniform({}).constant()}, BOTH(sort(x[0], 0)));
  Values edges = {0, NAN, -INFINITY, -0.0, 1, INFINITY, -NAN, -1, 0, 1e9, -1e9, INFINITY};
  if (type() == DType::Int64) edges = {0x1p40, -0x1p40, 0x1p32, 1, -0x1p63, 0x1p62, -1};
  for (bool descending : {false, true}) {
    check({exactly(edges).constant()}, BOTH(sort(x[0], 0, descending)));
  }
}

// The order of ties in topk is open, so only its values are compared where ties can occur.
TEST_P(Sort, TopK) {
  check({uniform({3, 5000}).constant()}, NAMED("values of topk"), [](const auto& x) {
    using T = std::decay_t<decltype(x[0])>;
    return Results<T>(topk(x[0], 37)).list[0];
  });
  if (type() == DType::Bool) return;
  Operand distinct = exactly(generator_.permutation(120), {3, 40});
  check({distinct}, BOTH(topk(x[0], 5)));
  check({distinct}, BOTH(topk(x[0], 2, 0, false)));
  check({distinct}, BOTH(topk(x[0], 0)));
}

// Long lines are first narrowed down to a few chunks, which must not lose ties, NaN or the tail.
TEST_P(Sort, TopKOfLongLinesIsTheStartOfTheirSort) {
  Values values(2 * 4099, type() == DType::Bool ? 1 : 3);
  if (is_floating(type())) std::ranges::fill(values, NAN);
  for (int place : {8197, 8196, 4000, 1501, 1500}) values[place] = place % 2;
  if (is_floating(type())) values[3000] = values[5001] = INFINITY;
  const Operand x = exactly(values, {4099, 2}).constant();
  for (bool largest : {true, false}) {
    const ValuesAndIndices top = topk(x.tensor, 9, 0, largest);
    const Results<Array> all = sort(x.values, 0, largest);
    expect(NAMED("values"), top.values, slice(all.list[0], 0, 0, 9));
    expect(NAMED("indices"), top.indices, slice(all.list[1], 0, 0, 9));
  }
}

}  // namespace
}  // namespace conformance
