// rocBLAS's general product. Its matrices are stored by columns.
#include <cstring>
#include <optional>

#include "elements.h"
#include "rocblas_api.h"

using namespace doubles;

struct _rocblas_handle {  // NOLINT(bugprone-reserved-identifier)
  Stream* stream = nullptr;
};

namespace {

std::optional<Element> element_of(rocblas_datatype type) {
  switch (type) {
    case rocblas_datatype_f16_r: return Element::Half;
    case rocblas_datatype_bf16_r: return Element::Bfloat;
    case rocblas_datatype_f32_r: return Element::Float;
    case rocblas_datatype_f64_r: return Element::Double;
    default: return {};
  }
}

/// A batch of [rows, columns] matrices, after their operation.
struct Matrices {
  const void* data;
  Element type;
  rocblas_operation operation;
  int64_t rows, columns, leading, stride;

  bool transposed() const { return operation == rocblas_operation_transpose; }
  int64_t index(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed() ? row * leading + column : column * leading + row);
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    return load(type, data, index(batch, row, column));
  }
  bool is_valid(const Stream& stream, int batches) const {
    return (transposed() || operation == rocblas_operation_none) &&
           leading >= (transposed() ? columns : rows) &&
           stream.reaches(data, (index(batches - 1, rows - 1, columns - 1) + 1) * size_of(type));
  }
};

}  // namespace

#define EXPECT(condition) EXPECT_OR_RETURN(condition, rocblas_status_invalid_value)

extern "C" {

const char* rocblas_status_to_string(rocblas_status) { return "rocblas_status_invalid_value"; }

rocblas_status rocblas_get_version_string(char* text, size_t size) {
  EXPECT(text && size >= sizeof "4.3.0");
  std::strcpy(text, "4.3.0");
  return rocblas_status_success;
}

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
  EXPECT(handle);
  // The real one aborts on a chip for which it has no kernels.
  EXPECT(variable("DOUBLES_CARDS").find("gfx1031") == std::string::npos);
  *handle = new _rocblas_handle;
  return rocblas_status_success;
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
  EXPECT(handle && stream);
  handle->stream = reinterpret_cast<Stream*>(stream);
  return rocblas_status_success;
}

rocblas_status rocblas_gemm_strided_batched_ex(
    rocblas_handle handle, rocblas_operation transA, rocblas_operation transB, rocblas_int m,
    rocblas_int n, rocblas_int k, const void* alpha, const void* a, rocblas_datatype a_type,
    rocblas_int lda, rocblas_stride stride_a, const void* b, rocblas_datatype b_type,
    rocblas_int ldb, rocblas_stride stride_b, const void* beta, const void* c,
    rocblas_datatype c_type, rocblas_int ldc, rocblas_stride stride_c, void* d,
    rocblas_datatype d_type, rocblas_int ldd, rocblas_stride stride_d, rocblas_int batch_count,
    rocblas_datatype compute_type, rocblas_gemm_algo algo, int32_t solution_index, uint32_t flags) {
  EXPECT(handle && handle->stream && handle->stream->is_on_current_card());
  EXPECT(m > 0 && n > 0 && k > 0 && batch_count > 0 && alpha && beta);
  EXPECT(algo == rocblas_gemm_algo_standard && solution_index == 0 && flags == 0);
  const auto input = element_of(a_type), output = element_of(d_type),
             sum = element_of(compute_type);
  EXPECT(input && b_type == a_type && c_type == d_type);
  EXPECT(sum == (input == Element::Double ? Element::Double : Element::Float));
  EXPECT(output == input || output == sum);
  EXPECT(c != d || (ldc == ldd && stride_c == stride_d));
  const Matrices left{a, *input, transA, m, k, lda, stride_a};
  const Matrices right{b, *input, transB, k, n, ldb, stride_b};
  const Matrices old{c, *output, rocblas_operation_none, m, n, ldc, stride_c};
  const Matrices result{d, *output, rocblas_operation_none, m, n, ldd, stride_d};
  for (const Matrices& each : {left, right, old, result})
    EXPECT(each.is_valid(*handle->stream, batch_count));

  const double scale = load(*sum, alpha, 0), kept = load(*sum, beta, 0);
  handle->stream->enqueue([=] {
    for (int64_t i = 0; i < int64_t{batch_count} * m * n; ++i) {
      const int64_t batch = i / m / n, row = i % m, column = i / m % n;
      double total = 0;
      for (int j = 0; j < k; ++j) total += left.at(batch, row, j) * right.at(batch, j, column);
      store(result.type, d, result.index(batch, row, column),
            scale * total + (kept == 0 ? 0 : kept * old.at(batch, row, column)));
    }
  });
  return rocblas_status_success;
}
}
