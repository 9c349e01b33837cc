// Reductions, scans and sorting.
#include "table.h"

namespace anydnn_torch {
namespace {

/// The type that the caller asks for, by name or through out=, is the one that is summed in.
Array input(Call& call) {
  return call.cast_to(call.has("dtype") ? "dtype" : "out", call.array("self"));
}

template <OpName Name, typename... Options>
Array reduce(Call& call, const Array& x, Options... options) {
  return op<Name>(x, call.dims("dim"), call.flag("keepdim"), options...);
}

template <OpName Name>
Results total(Call& call) {
  return call.cast_to("dtype", reduce<Name>(call, input(call)));
}

template <OpName Name>
Results scan(Call& call) {
  return call.cast_to("dtype", op<Name>(input(call), call["dim"]));
}

template <OpName Name>
Results truth(Call& call) {
  const Array x = call.array("self");
  const bool of_nothing = call.has("dim") && call.dims("dim").empty();
  return cast(of_nothing ? op<"ne">(x, 0) : reduce<Name>(call, x),
              x.dtype() == ANYDNN_UINT8 ? ANYDNN_UINT8 : ANYDNN_BOOL);
}

template <OpName Extreme>
Results extreme(Call& call) {
  return reduce<Extreme>(call, call.array("self"));
}

template <OpName Extreme, OpName Place>
Results extreme_and_place(Call& call) {
  const Array x = call.array("self");
  return {reduce<Extreme>(call, x), op<Place>(x, call["dim"], call["keepdim"])};
}

template <OpName Name>
Array spread(Call& call) {
  return reduce<Name>(call, call.array("self"),
                      call.has("correction") ? call.real("correction") : 1);
}

template <OpName Name>
Results spread_and_mean(Call& call) {
  return {spread<Name>(call), reduce<"mean">(call, call.array("self"))};
}

Results norm(Call& call) {
  const double order = call.has(1) ? call.real(1) : 2;
  return reduce<"vector_norm">(call, call.cast_to("dtype", call.array("self")), order);
}

Results equal(Call& call) {
  const Array a = call.array(0), b = call.array(1);
  return Value(std::ranges::equal(a.shape(), b.shape()) &&
               op<"all">(op<"eq">(a, b), Dims{}, false).item<uint8_t>(ANYDNN_BOOL) != 0);
}

const Table kReductions = {
    {"sum sum.dim_IntList", total<"sum">},
    {"mean mean.dim", total<"mean">},
    {"prod prod.dim_int", total<"prod">},
    {"any any.dim any.dims", truth<"any">},
    {"all all.dim all.dims", truth<"all">},
    {"amax max", extreme<"amax">},
    {"amin min", extreme<"amin">},
    {"aminmax",
     [](Call& call) -> Results { return {extreme<"amin">(call)[0], extreme<"amax">(call)[0]}; }},
    {"max.dim", extreme_and_place<"amax", "argmax">},
    {"min.dim", extreme_and_place<"amin", "argmin">},
    {"argmax", "argmax"},
    {"argmin", "argmin"},
    {"logsumexp", "logsumexp"},
    {"var.correction", [](Call& call) { return spread<"var">(call); }},
    {"std.correction", [](Call& call) { return spread<"stddev">(call); }},
    {"var_mean.correction", spread_and_mean<"var">},
    {"std_mean.correction", spread_and_mean<"stddev">},
    {"linalg_vector_norm norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype", norm},
    {"cumsum", scan<"cumsum">},
    {"cumprod", scan<"cumprod">},
    {"sort.stable",
     [](Call& call) { return op<"sort">.all({call[0], call["dim"], call["descending"]}, 2); },
     Strides::Elementwise},
    {"topk",
     [](Call& call) {
       return op<"topk">.all({call[0], call["dim"], call["largest"], call["k"]}, 2);
     }},
    {"equal", equal},
};

}  // namespace
}  // namespace anydnn_torch
