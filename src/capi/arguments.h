#pragma once

#include "capi/boundary.h"
#include "tensor/operation.h"

namespace anydnn::capi {

inline const ops::Operation& operation_of(const anydnn_op* op) {
  return checked(reinterpret_cast<const ops::Operation*>(op), "op");
}

inline const anydnn_op* handle_for(const ops::Operation* operation) {
  return reinterpret_cast<const anydnn_op*>(operation);
}

/// A none, bool, integer or real value.
ops::Value constant_of(const anydnn_value& value);

}  // namespace anydnn::capi
