// The doubles of the libraries compute in float64, on elements of any floating type.
#pragma once

#include "common.h"

namespace doubles {

enum class Element { Half, Bfloat, Float, Double };

inline size_t size_of(Element type) {
  return type == Element::Double ? 8 : type == Element::Float ? 4 : 2;
}

inline double load(Element type, const void* array, int64_t i) {
  switch (type) {
    case Element::Half: return from_half(static_cast<const uint16_t*>(array)[i]);
    case Element::Bfloat: return from_bfloat(static_cast<const uint16_t*>(array)[i]);
    case Element::Float: return static_cast<const float*>(array)[i];
    default: return static_cast<const double*>(array)[i];
  }
}

inline void store(Element type, void* array, int64_t i, double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  switch (type) {
    case Element::Half: static_cast<_Float16*>(array)[i] = static_cast<_Float16>(value); break;
    case Element::Bfloat:
      static_cast<uint16_t*>(array)[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
      break;
    case Element::Float: static_cast<float*>(array)[i] = static_cast<float>(value); break;
    default: static_cast<double*>(array)[i] = value;
  }
}

}  // namespace doubles
