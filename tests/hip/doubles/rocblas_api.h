// The types of rocblas.h that its double needs, by their own names.
#pragma once

#include <cstdint>

using hipStream_t = struct ihipStream_t*;
using rocblas_handle = struct _rocblas_handle*;  // NOLINT(bugprone-reserved-identifier)
using rocblas_int = int32_t;
using rocblas_stride = int64_t;

enum rocblas_status { rocblas_status_success = 0, rocblas_status_invalid_value = 11 };
enum rocblas_operation { rocblas_operation_none = 111, rocblas_operation_transpose = 112 };
enum rocblas_datatype {
  rocblas_datatype_f16_r = 150,
  rocblas_datatype_f32_r = 151,
  rocblas_datatype_f64_r = 152,
  rocblas_datatype_bf16_r = 168,
};
enum rocblas_gemm_algo { rocblas_gemm_algo_standard = 0 };
