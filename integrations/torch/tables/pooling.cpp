// Pooling in two and three dimensions. ATen composes one-dimensional pooling from these.
#include "table.h"

namespace anydnn_torch {
namespace {

enum class Kind { Max, Average, AdaptiveMax, AdaptiveAverage };

/// The library's arguments. ATen's tensors may lack the batch dimension.
class Pooling {
 public:
  Pooling(Call& call, Kind kind, int rank) : call_(call), kind_(kind), rank_(rank) {
    const Array x = call.array("self");
    if (!is_floating(x.dtype())) decline("integers");
    require(x.rank() == rank_ + 1 || x.rank() == rank_ + 2,
            "the input of pooling has the wrong rank");
    is_batched_ = x.rank() == rank_ + 2;
    values_.emplace_back(batched(x));
    if (kind_ == Kind::Max || kind_ == Kind::Average) {
      values_.append({call["kernel_size"], call["stride"], call["padding"], call["ceil_mode"],
                      call[kind_ == Kind::Max ? "dilation" : "count_include_pad"]});
      if (call.has("divisor_override")) values_.back() = call["divisor_override"];
      return;
    }
    const Dims size = call.has("output_size") ? call.dims("output_size") : size_of_gradient();
    if (std::ranges::count(size, 0) > 0) decline("an empty output");
    values_.emplace_back(size);
  }

  Results forward() const {
    const Arrays outputs = operation().all(arguments(), 2);
    if (!outputs[1].defined()) return unbatched(outputs[0]);
    return {unbatched(outputs[0]), unbatched(cast(outputs[1], ANYDNN_INT64))};
  }

  Results backward() const {
    const Array g = batched(call_.array("grad_output"));
    Arrays outputs;
    if (call_.has("indices")) outputs = {Array(), batched(call_.array("indices"))};
    const bool needed = true;
    const Arrays found = operation().backward(arguments(), {&needed, 1}, outputs, {&g, 1});
    return call_.like("self", unbatched(found[0]));
  }

 private:
  const Op& operation() const {
    if (kind_ == Kind::Max) return op<"max_pool">;
    if (call_.has("divisor_override")) return op<"sum_pool">;
    if (kind_ == Kind::Average) return op<"avg_pool">;
    return kind_ == Kind::AdaptiveMax ? op<"adaptive_max_pool"> : op<"adaptive_avg_pool">;
  }
  std::vector<Argument> arguments() const {
    return std::vector<Argument>(values_.begin(), values_.end());
  }
  Array batched(const Array& x) const { return is_batched_ ? x : op<"unsqueeze">(x, 0); }
  Array unbatched(const Array& x) const { return is_batched_ ? x : op<"squeeze">(x, 0); }

  Dims size_of_gradient() const {
    const Array g = call_.array("grad_output");
    require(g.rank() > rank_, "the gradient of pooling has the wrong rank");
    return {g.shape().end() - rank_, g.shape().end()};
  }

  Call& call_;
  const Kind kind_;
  const int rank_;
  bool is_batched_;
  c10::SmallVector<Value, 6> values_;
};

template <Kind Which, int Rank>
Row forward(const char* name) {
  return {name, [](Call& call) { return Pooling(call, Which, Rank).forward(); }, Strides::Format};
}

template <Kind Which, int Rank>
Row backward(const char* name) {
  return {name, [](Call& call) { return Pooling(call, Which, Rank).backward(); }};
}

const Table kPooling = {
    forward<Kind::Max, 2>("max_pool2d_with_indices"),
    forward<Kind::Max, 3>("max_pool3d_with_indices"),
    backward<Kind::Max, 2>("max_pool2d_with_indices_backward"),
    backward<Kind::Max, 3>("max_pool3d_with_indices_backward"),
    forward<Kind::Average, 2>("avg_pool2d"),
    forward<Kind::Average, 3>("avg_pool3d"),
    backward<Kind::Average, 2>("avg_pool2d_backward"),
    backward<Kind::Average, 3>("avg_pool3d_backward"),
    forward<Kind::AdaptiveMax, 2>("adaptive_max_pool2d"),
    forward<Kind::AdaptiveMax, 3>("adaptive_max_pool3d"),
    backward<Kind::AdaptiveMax, 2>("adaptive_max_pool2d_backward"),
    backward<Kind::AdaptiveMax, 3>("adaptive_max_pool3d_backward"),
    forward<Kind::AdaptiveAverage, 2>("_adaptive_avg_pool2d adaptive_avg_pool2d.out"),
    forward<Kind::AdaptiveAverage, 3>("_adaptive_avg_pool3d adaptive_avg_pool3d.out"),
    backward<Kind::AdaptiveAverage, 2>("_adaptive_avg_pool2d_backward"),
    backward<Kind::AdaptiveAverage, 3>("_adaptive_avg_pool3d_backward"),
};

}  // namespace
}  // namespace anydnn_torch
