#include "plugin/runtime.h"

namespace anydnn_ort {

void check(OrtStatus* status) {
  if (!status) return;
  const std::string message = api->GetErrorMessage(status);
  api->ReleaseStatus(status);
  throw Error(ANYDNN_INTERNAL_ERROR, message);
}

OrtStatus* status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    // Never ORT_EP_FAIL, which makes ONNX Runtime's Python package run on the CPU instead.
    const bool is_callers =
        error.status == ANYDNN_INVALID_ARGUMENT || error.status == ANYDNN_INDEX_OUT_OF_RANGE;
    return api->CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}

anydnn_dtype dtype_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return ANYDNN_BOOL;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return ANYDNN_UINT8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return ANYDNN_INT8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return ANYDNN_INT16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return ANYDNN_INT32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return ANYDNN_INT64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return ANYDNN_FLOAT16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return ANYDNN_BFLOAT16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return ANYDNN_FLOAT32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return ANYDNN_FLOAT64;
    default: return ANYDNN_NO_DTYPE;
  }
}

ValueView::ValueView(const OrtValue* value) : data(ask<const void*>(api->GetTensorData, value)) {
  ONNXTensorElementDataType type;
  const int64_t* sizes;
  size_t rank;
  check(api->GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  shape.assign(sizes, sizes + rank);
  dtype = dtype_of(type);
}

}  // namespace anydnn_ort
