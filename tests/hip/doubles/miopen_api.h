// The types of miopen.h that its double needs, by their own names.
#pragma once

#include <cstddef>
#include <cstdint>

using miopenAcceleratorQueue_t = struct ihipStream_t*;
struct miopenHandle {};
struct miopenTensorDescriptor {};
struct miopenConvolutionDescriptor {};
struct miopenPoolingDescriptor {};
using miopenHandle_t = miopenHandle*;
using miopenTensorDescriptor_t = miopenTensorDescriptor*;
using miopenConvolutionDescriptor_t = miopenConvolutionDescriptor*;
using miopenPoolingDescriptor_t = miopenPoolingDescriptor*;

enum miopenStatus_t { miopenStatusSuccess = 0, miopenStatusBadParm = 3 };
enum miopenDataType_t { miopenHalf = 0, miopenFloat = 1, miopenBFloat16 = 5 };
enum miopenConvolutionMode_t { miopenConvolution = 0 };
enum miopenConvolutionAttrib_t { MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL = 0 };
enum miopenConvAlgorithm_t { miopenConvolutionAlgoGEMM = 0, miopenConvolutionAlgoDirect = 1 };
enum miopenPoolingMode_t { miopenPoolingAverage = 1, miopenPoolingAverageInclusive = 2 };
enum miopenBatchNormMode_t { miopenBNSpatial = 1 };
enum miopenSoftmaxAlgorithm_t { MIOPEN_SOFTMAX_ACCURATE = 1 };
enum miopenSoftmaxMode_t { MIOPEN_SOFTMAX_MODE_INSTANCE = 0 };

struct miopenConvSolution_t {
  float time;
  size_t workspace_size;
  uint64_t solution_id;
  miopenConvAlgorithm_t algorithm;
};
