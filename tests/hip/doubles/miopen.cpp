// MIOpen: immediate-mode convolution, average pooling, batch norm and softmax.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "elements.h"
#include "miopen_api.h"

using namespace doubles;

#define EXPECT(condition) EXPECT_OR_RETURN(condition, miopenStatusBadParm)

namespace {

using Triple = std::array<int, 3>;
using Point = std::array<int, 5>;  // N, C, D, H, W

constexpr uint64_t kDirect = 85, kGemm = 91;  // solutions; the second wants channels first
constexpr size_t kGemmWorkspace = 1000;

struct Handle : miopenHandle {
  Stream* stream;
};

/// One of rank 4 has a depth of 1.
struct Tensor : miopenTensorDescriptor {
  Element type = Element::Float;
  int rank = 0;
  Point sizes = {}, strides = {};

  int64_t count() const { return int64_t{sizes[0]} * sizes[1] * sizes[2] * sizes[3] * sizes[4]; }
  Point point(int64_t i) const {
    Point at;
    for (int axis = 4; axis >= 0; i /= sizes[axis--]) at[axis] = static_cast<int>(i % sizes[axis]);
    return at;
  }
  int64_t index(const Point& at) const {
    int64_t sum = 0;
    for (int axis = 0; axis < 5; ++axis) sum += int64_t{at[axis]} * strides[axis];
    return sum;
  }
  bool is_packed(const Point& innermost_first) const {
    int64_t expected = 1;
    for (int axis : innermost_first) {
      if (sizes[axis] > 1 && strides[axis] != expected) return false;
      expected *= sizes[axis];
    }
    return rank > 0;
  }
  bool has_channels_first() const { return is_packed({4, 3, 2, 1, 0}); }
  bool has_channels_last() const { return is_packed({1, 4, 3, 2, 0}); }

  std::vector<double> read(const void* data) const {
    std::vector<double> values(count());
    for (int64_t i = 0; i < count(); ++i) values[i] = load(type, data, i);
    return values;
  }
  void write(void* data, const std::vector<double>& values) const {
    for (int64_t i = 0; i < count(); ++i) store(type, data, i, values[i]);
  }
};

struct Window {
  int rank = 0;
  Triple size = {1, 1, 1}, padding = {0, 0, 0}, stride = {1, 1, 1}, dilation = {1, 1, 1};

  bool fits(const Tensor& x, const Tensor& y) const {
    for (int i = 0; i < 3; ++i) {
      const int room = x.sizes[i + 2] + 2 * padding[i] - (size[i] - 1) * dilation[i] - 1;
      if (room < 0 || y.sizes[i + 2] != room / stride[i] + 1) return false;
    }
    return x.rank == rank + 2 && y.rank == x.rank && x.sizes[0] == y.sizes[0] && x.type == y.type;
  }

  /// Calls visit(place in x, place in the window) for each tap of y's element `at` that is inside
  /// x.
  void for_each_tap(const Tensor& x, const Point& at, auto visit) const {
    const Tensor taps{.sizes = {1, 1, size[0], size[1], size[2]}};
    for (int64_t i = 0; i < taps.count(); ++i) {
      Point from = at;
      const Point tap = taps.point(i);
      bool inside = true;
      for (int axis = 2; axis < 5; ++axis) {
        from[axis] =
            at[axis] * stride[axis - 2] - padding[axis - 2] + tap[axis] * dilation[axis - 2];
        inside &= from[axis] >= 0 && from[axis] < x.sizes[axis];
      }
      if (inside) visit(from, tap);
    }
  }
};

struct Convolution : miopenConvolutionDescriptor, Window {
  int groups = 1;
  bool rounds_to_bfloat = true;  // in gradients, on gfx90a
};

struct Pooling : miopenPoolingDescriptor, Window {
  bool counts_padding = false;
};

Tensor& of(miopenTensorDescriptor_t descriptor) { return *static_cast<Tensor*>(descriptor); }
Convolution& of(miopenConvolutionDescriptor_t descriptor) {
  return *static_cast<Convolution*>(descriptor);
}
Stream& stream_of(miopenHandle_t handle) { return *static_cast<Handle*>(handle)->stream; }

bool holds(miopenHandle_t handle, const Tensor& tensor, const void* data) {
  return stream_of(handle).is_on_current_card() &&
         stream_of(handle).reaches(data, tensor.count() * size_of(tensor.type));
}

bool only_overwrites(const void* alpha, const void* beta) {
  return *static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0;
}

/// The real one may compile for a minute when it first meets a problem. The program's own thread
/// must not be the one to wait for that.
bool compiles_in_background(int kind, const Tensor& result) {
  static std::mutex mutex;
  static auto& compiled = *new std::set<std::tuple<int, Element, Point>>;
  const std::scoped_lock lock(mutex);
  const bool is_new = compiled.emplace(kind, result.type, result.sizes).second;
  return !is_new || gettid() != getpid();
}

enum Role { kX, kW, kY };
using Tensors = std::array<Tensor, 3>;  // by role

miopenStatus_t find(const Tensors& tensors, Convolution convolution, size_t most, size_t* count,
                    miopenConvSolution_t* solutions) {
  const auto& [x, w, y] = tensors;
  std::copy_n(&w.sizes[2], 3, convolution.size.begin());
  EXPECT(convolution.fits(x, y) && w.rank == x.rank && w.type == x.type);
  EXPECT(w.sizes[0] == y.sizes[1] && w.sizes[1] * convolution.groups == x.sizes[1]);
  EXPECT(w.sizes[0] % convolution.groups == 0 && !convolution.rounds_to_bfloat);
  const bool channels_first = std::ranges::all_of(tensors, &Tensor::has_channels_first);
  EXPECT(channels_first || std::ranges::all_of(tensors, &Tensor::has_channels_last));
  EXPECT(most > 0 && count && solutions);
  *count = 1;
  solutions[0] = channels_first
                     ? miopenConvSolution_t{1, kGemmWorkspace, kGemm, miopenConvolutionAlgoGEMM}
                     : miopenConvSolution_t{2, 0, kDirect, miopenConvolutionAlgoDirect};
  return miopenStatusSuccess;
}

/// Computes the tensor with the role `result` from the other two.
miopenStatus_t convolve(miopenHandle_t handle, Role result, const Tensors& tensors,
                        std::array<const void*, 3> data, Convolution convolution, void* workspace,
                        size_t workspace_bytes, uint64_t solution) {
  size_t count = 0;
  miopenConvSolution_t found{};
  EXPECT(find(tensors, convolution, 1, &count, &found) == miopenStatusSuccess);
  EXPECT(solution == found.solution_id && workspace_bytes >= found.workspace_size);
  EXPECT(workspace ? stream_of(handle).reaches(workspace, workspace_bytes) : workspace_bytes == 0);
  for (Role role : {kX, kW, kY}) EXPECT(holds(handle, tensors[role], data[role]));
  EXPECT(compiles_in_background(result, tensors[result]));
  std::copy_n(&tensors[kW].sizes[2], 3, convolution.size.begin());
  if (has_fault("flipped_padding")) std::swap(convolution.padding[1], convolution.padding[2]);

  stream_of(handle).enqueue([=] {
    const auto& [x, w, y] = tensors;
    if (workspace) std::memset(workspace, 0xff, workspace_bytes);
    std::array<std::vector<double>, 3> values;
    for (Role role : {kX, kW, kY}) values[role] = tensors[role].read(data[role]);
    std::ranges::fill(values[result], 0);
    for (int64_t i = 0; i < y.count(); ++i) {
      const Point at = y.point(i);
      const int first_channel = at[1] / (y.sizes[1] / convolution.groups) * w.sizes[1];
      convolution.for_each_tap(x, at, [&](Point from, Point tap) {
        tap[0] = at[1];
        for (from[1] = first_channel; tap[1] < w.sizes[1]; ++from[1], ++tap[1]) {
          const int64_t places[] = {x.index(from), w.index(tap), y.index(at)};
          auto value = [&](int role) -> double& { return values[role % 3][places[role % 3]]; };
          value(result) += value(result + 1) * value(result + 2);
        }
      });
    }
    tensors[result].write(const_cast<void*>(data[result]), values[result]);
  });
  return miopenStatusSuccess;
}

miopenStatus_t pool(miopenHandle_t handle, miopenPoolingDescriptor_t descriptor, Role result,
                    const Tensor& x, const Tensor& y, const void* source, void* target) {
  const Pooling pooling = *static_cast<Pooling*>(descriptor);
  const Tensor &from = result == kY ? x : y, &to = result == kY ? y : x;
  EXPECT(pooling.fits(x, y) && x.sizes[1] == y.sizes[1] && x.type != Element::Bfloat);
  EXPECT(x.has_channels_first() && y.has_channels_first());
  EXPECT(holds(handle, from, source) && holds(handle, to, target));
  EXPECT(compiles_in_background(3 + result, to));
  stream_of(handle).enqueue([=] {
    const std::vector<double> given = from.read(source);
    std::vector<double> sums(to.count());
    for (int64_t i = 0; i < y.count(); ++i) {
      std::vector<int64_t> taps;
      pooling.for_each_tap(x, y.point(i), [&](Point at, Point) { taps.push_back(x.index(at)); });
      const double divisor = pooling.counts_padding ? pooling.size[1] * pooling.size[2]
                                                    : static_cast<double>(taps.size());
      for (int64_t tap : taps)
        sums[result == kY ? i : tap] += given[result == kY ? tap : i] / divisor;
    }
    to.write(target, sums);
  });
  return miopenStatusSuccess;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DESCRIPTOR(Kind)                                                                  \
  miopenStatus_t miopenCreate##Kind##Descriptor(miopen##Kind##Descriptor_t* descriptor) { \
    *descriptor = new Kind;                                                               \
    return miopenStatusSuccess;                                                           \
  }                                                                                       \
  miopenStatus_t miopenDestroy##Kind##Descriptor(miopen##Kind##Descriptor_t descriptor) { \
    delete static_cast<Kind*>(descriptor);                                                \
    return miopenStatusSuccess;                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

DESCRIPTOR(Tensor)
DESCRIPTOR(Convolution)
DESCRIPTOR(Pooling)

const char* miopenGetErrorString(miopenStatus_t) { return "miopenStatusBadParm"; }

miopenStatus_t miopenGetVersion(size_t* major, size_t* minor, size_t* patch) {
  *major = 3;
  *minor = 3;
  *patch = 0;
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream) {
  EXPECT(handle && stream && reinterpret_cast<Stream*>(stream)->is_on_current_card());
  *handle = new Handle{{}, reinterpret_cast<Stream*>(stream)};
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t descriptor, miopenDataType_t type,
                                         int rank, const int* sizes, const int* strides) {
  EXPECT(type == miopenHalf || type == miopenFloat || type == miopenBFloat16);
  EXPECT(rank == 4 || rank == 5);
  Tensor& tensor = of(descriptor);
  tensor.type = type == miopenFloat  ? Element::Float
                : type == miopenHalf ? Element::Half
                                     : Element::Bfloat;
  tensor.rank = rank;
  tensor.sizes[2] = 1;
  for (int i = 0; i < rank; ++i) {
    EXPECT(sizes[i] > 0 && strides[i] > 0);
    const int axis = i < 2 ? i : i + 5 - rank;
    tensor.sizes[axis] = sizes[i];
    tensor.strides[axis] = strides[i];
  }
  return miopenStatusSuccess;
}

miopenStatus_t miopenInitConvolutionNdDescriptor(miopenConvolutionDescriptor_t descriptor, int rank,
                                                 const int* padding, const int* stride,
                                                 const int* dilation,
                                                 miopenConvolutionMode_t mode) {
  EXPECT((rank == 2 || rank == 3) && mode == miopenConvolution);
  Convolution& convolution = of(descriptor) = {};
  convolution.rank = rank;
  std::copy_n(padding, rank, convolution.padding.end() - rank);
  std::copy_n(stride, rank, convolution.stride.end() - rank);
  std::copy_n(dilation, rank, convolution.dilation.end() - rank);
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetConvolutionGroupCount(miopenConvolutionDescriptor_t descriptor,
                                              int groups) {
  EXPECT(groups > 0);
  of(descriptor).groups = groups;
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetConvolutionAttribute(miopenConvolutionDescriptor_t descriptor,
                                             miopenConvolutionAttrib_t attribute, int value) {
  EXPECT(attribute == MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL && value >= -1 && value <= 1);
  of(descriptor).rounds_to_bfloat = value != 0;
  return miopenStatusSuccess;
}

// The three directions differ only in the roles of their first and second inputs and their result.
#define DIRECTION(Name, first, second, result)                                                   \
  miopenStatus_t miopenConvolution##Name##GetSolution(                                           \
      miopenHandle_t, miopenTensorDescriptor_t a, miopenTensorDescriptor_t b,                    \
      miopenConvolutionDescriptor_t convolution, miopenTensorDescriptor_t c, size_t most,        \
      size_t* count, miopenConvSolution_t* solutions) {                                          \
    Tensors tensors;                                                                             \
    tensors[first] = of(a), tensors[second] = of(b), tensors[result] = of(c);                    \
    return find(tensors, of(convolution), most, count, solutions);                               \
  }                                                                                              \
  miopenStatus_t miopenConvolution##Name##Immediate(                                             \
      miopenHandle_t handle, miopenTensorDescriptor_t a, const void* a_data,                     \
      miopenTensorDescriptor_t b, const void* b_data, miopenConvolutionDescriptor_t convolution, \
      miopenTensorDescriptor_t c, void* c_data, void* workspace, size_t bytes, uint64_t id) {    \
    Tensors tensors;                                                                             \
    std::array<const void*, 3> data;                                                             \
    tensors[first] = of(a), tensors[second] = of(b), tensors[result] = of(c);                    \
    data[first] = a_data, data[second] = b_data, data[result] = c_data;                          \
    return convolve(handle, result, tensors, data, of(convolution), workspace, bytes, id);       \
  }

DIRECTION(Forward, kW, kX, kY)
DIRECTION(BackwardData, kY, kW, kX)
DIRECTION(BackwardWeights, kY, kX, kW)

miopenStatus_t miopenSet2dPoolingDescriptor(miopenPoolingDescriptor_t descriptor,
                                            miopenPoolingMode_t mode, int height, int width,
                                            int pad_h, int pad_w, int stride_h, int stride_w) {
  EXPECT(mode == miopenPoolingAverage || mode == miopenPoolingAverageInclusive);
  *static_cast<Pooling*>(descriptor) = {
      {},
      {2, {1, height, width}, {0, pad_h, pad_w}, {1, stride_h, stride_w}},
      mode == miopenPoolingAverageInclusive};
  return miopenStatusSuccess;
}

miopenStatus_t miopenPoolingForward(miopenHandle_t handle, miopenPoolingDescriptor_t pooling,
                                    const void* alpha, miopenTensorDescriptor_t x_tensor,
                                    const void* x, const void* beta,
                                    miopenTensorDescriptor_t y_tensor, void* y, bool do_backward,
                                    void* workspace, size_t workspace_bytes) {
  EXPECT(only_overwrites(alpha, beta) && !do_backward && !workspace && workspace_bytes == 0);
  return pool(handle, pooling, kY, of(x_tensor), of(y_tensor), x, y);
}

miopenStatus_t miopenPoolingBackward(miopenHandle_t handle, miopenPoolingDescriptor_t pooling,
                                     const void* alpha, miopenTensorDescriptor_t y_tensor,
                                     const void* y, miopenTensorDescriptor_t dy_tensor,
                                     const void* dy, miopenTensorDescriptor_t x_tensor,
                                     const void* x, const void* beta,
                                     miopenTensorDescriptor_t dx_tensor, void* dx,
                                     void* /*positions*/) {
  EXPECT(only_overwrites(alpha, beta) && holds(handle, of(y_tensor), y) &&
         holds(handle, of(x_tensor), x));
  EXPECT(of(y_tensor).sizes == of(dy_tensor).sizes && of(x_tensor).sizes == of(dx_tensor).sizes);
  return pool(handle, pooling, kX, of(dx_tensor), of(dy_tensor), dy, dx);
}

miopenStatus_t miopenBatchNormalizationForwardTraining(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t per_channel, void* scale, void* bias, double /*momentum*/,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inverse_deviation) {
  const Tensor data = of(x_tensor), vector = of(per_channel);
  EXPECT(mode == miopenBNSpatial && only_overwrites(alpha, beta) && epsilon >= 0);
  EXPECT(!running_mean && !running_variance);
  EXPECT(data.has_channels_first() && of(y_tensor).has_channels_first());
  EXPECT(of(y_tensor).sizes == data.sizes && of(y_tensor).type == data.type);
  EXPECT(vector.rank == data.rank && vector.type == Element::Float);
  EXPECT(vector.sizes == (Point{1, data.sizes[1], 1, 1, 1}));
  EXPECT(holds(handle, data, x) && holds(handle, data, y));
  for (void* each : {scale, bias, saved_mean, saved_inverse_deviation})
    EXPECT(holds(handle, vector, each));
  EXPECT(compiles_in_background(6, data));
  stream_of(handle).enqueue([=] {
    std::vector<double> values = data.read(x), mean(vector.count()), inverse = mean;
    const auto share = static_cast<double>(vector.count()) / static_cast<double>(data.count());
    for (int64_t i = 0; i < data.count(); ++i) {
      mean[data.point(i)[1]] += values[i] * share;
      inverse[data.point(i)[1]] += values[i] * values[i] * share;
    }
    for (size_t c = 0; c < mean.size();
         ++c) {  // in float32, so that it cancels as the real one does
      const float variance = static_cast<float>(inverse[c]) - static_cast<float>(mean[c] * mean[c]);
      inverse[c] = 1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon);
    }
    for (int64_t i = 0; i < data.count(); ++i) {
      const int c = data.point(i)[1];
      values[i] = (values[i] - mean[c]) * inverse[c] * load(vector.type, scale, c) +
                  load(vector.type, bias, c);
    }
    data.write(y, values);
    vector.write(saved_mean, mean);
    vector.write(saved_inverse_deviation, inverse);
  });
  return miopenStatusSuccess;
}

miopenStatus_t miopenSoftmaxForward_V2(miopenHandle_t handle, const void* alpha,
                                       miopenTensorDescriptor_t x_tensor, const void* x,
                                       const void* beta, miopenTensorDescriptor_t y_tensor, void* y,
                                       miopenSoftmaxAlgorithm_t algorithm,
                                       miopenSoftmaxMode_t mode) {
  const Tensor data = of(x_tensor);
  EXPECT(algorithm == MIOPEN_SOFTMAX_ACCURATE && mode == MIOPEN_SOFTMAX_MODE_INSTANCE);
  EXPECT(only_overwrites(alpha, beta) && data.rank == 4 && of(y_tensor).sizes == data.sizes);
  EXPECT(data.has_channels_first() && of(y_tensor).has_channels_first());
  EXPECT(holds(handle, data, x) && holds(handle, of(y_tensor), y));
  EXPECT(compiles_in_background(7, data));
  stream_of(handle).enqueue([=] {
    std::vector<double> values = data.read(x);
    const int64_t length = data.count() / data.sizes[0];
    for (auto row = values.begin(); row != values.end(); row += length) {
      const double largest = *std::max_element(row, row + length);
      double total = 0;
      std::for_each(row, row + length, [&](double& v) { total += v = std::exp(v - largest); });
      std::for_each(row, row + length, [&](double& v) { v /= total; });
    }
    data.write(y, values);
  });
  return miopenStatusSuccess;
}
}
