#pragma once

#include "core/primitive.h"

namespace anydnn {

/// The function of two elements behind Sum, Prod, Min or Max.
constexpr MapOp map_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum: return MapOp::Add;
    case ReduceOp::Prod: return MapOp::Mul;
    case ReduceOp::Min: return MapOp::Min;
    default: return MapOp::Max;
  }
}

}  // namespace anydnn
