// The part of miopen.h that anydnn uses.
#pragma once

#include "libraries/rocm/session.h"
#include "runtime/library.h"

namespace anydnn::libraries::rocm {

using Handle = void*;
using Descriptor = struct OpaqueDescriptor*;
using SharedDescriptor = std::shared_ptr<OpaqueDescriptor>;

/// MIOpen scales results by the first, and adds the old ones times the second.
inline constexpr float kOne = 1, kZero = 0;

/// miopenConvSolution_t
struct Solution {
  float milliseconds;
  size_t workspace_bytes;
  uint64_t id;
  int algorithm;
};

/// The calls for a convolution or one of its gradients, which differ only in what the tensors are.
struct ConvolutionApi {
  int (*find)(Handle, Descriptor first, Descriptor second, Descriptor convolution,
              Descriptor result, size_t most, size_t* count, Solution*);
  int (*run)(Handle, Descriptor, const void* first, Descriptor, const void* second,
             Descriptor convolution, Descriptor, void* result, void* workspace,
             size_t workspace_bytes, uint64_t solution);
};

struct MiopenApi {
  explicit MiopenApi(const runtime::Library& library);

  /// Throws unless `status` is success. `action` completes "could not ...".
  void check(int status, const char* action) const;
  /// Of an operand with the axes N, C, and two or three spatial ones, in any order in memory.
  SharedDescriptor tensor(const Operand& operand) const;
  /// These take the window's last `rank` axes.
  SharedDescriptor convolution(const Window& window, int rank) const;
  SharedDescriptor average_pooling(const Window& window, bool count_padding) const;

  const char* (*status_text)(int status);
  int (*version)(size_t* major, size_t* minor, size_t* patch);
  int (*create)(Handle*, void* stream);
  ConvolutionApi forward, input_gradient, weight_gradient;
  int (*pool)(Handle, Descriptor pooling, const void* alpha, Descriptor, const void* x,
              const void* beta, Descriptor, void* y, bool keeps_positions, void* workspace,
              size_t workspace_bytes);
  int (*pool_gradient)(Handle, Descriptor pooling, const void* alpha, Descriptor, const void* y,
                       Descriptor, const void* dy, Descriptor, const void* x, const void* beta,
                       Descriptor, void* dx, void* workspace);
  int (*batch_norm)(Handle, int mode, const void* alpha, const void* beta, Descriptor,
                    const void* x, Descriptor, void* y, Descriptor per_channel, void* scale,
                    void* bias, double momentum, void* running_mean, void* running_variance,
                    double epsilon, void* mean, void* inverse_deviation);
  int (*softmax)(Handle, const void* alpha, Descriptor, const void* x, const void* beta, Descriptor,
                 void* y, int algorithm, int mode);

 private:
  /// A new descriptor of a kind such as "Tensor".
  SharedDescriptor make(const char* kind) const;

  runtime::Library library_;
  int (*set_tensor_)(Descriptor, int type, int rank, const int* sizes, const int* strides);
  int (*set_convolution_)(Descriptor, int rank, const int* padding, const int* stride,
                          const int* dilation, int mode);
  int (*set_groups_)(Descriptor, int groups);
  int (*set_attribute_)(Descriptor, int attribute, int value);
  int (*set_pooling_)(Descriptor, int mode, int height, int width, int padding_h, int padding_w,
                      int stride_h, int stride_w);
};

/// MIOpen, open on one card.
struct Miopen {
  const MiopenApi& api;
  Session& session;
};

// For each family of work: whether MIOpen does it, and how.

bool is_miopen_convolution(const Problem& problem);
std::vector<Recipe> convolve(Miopen miopen, const Problem& problem, std::string_view only);
bool is_miopen_pooling(const Problem& problem);
std::vector<Recipe> pool(Miopen miopen, const Problem& problem);
bool is_miopen_reduction(const Problem& problem);
std::vector<Recipe> reduce(Miopen miopen, const Problem& problem);

}  // namespace anydnn::libraries::rocm
