#include "anydnn/dims.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn {

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

void Dims::insert(int position, int64_t value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Dims::erase(int position) {
  for (int i = position + 1; i < size_; ++i) values_[i - 1] = values_[i];
  --size_;
}

void Dims::refuse_rank() {
  fail(ErrorKind::Unsupported, "a tensor can have at most {} dimensions", kMaxRank);
}

std::string to_string(const Dims& dims) {
  std::string result = "[";
  for (int i = 0; i < dims.size(); ++i) result += (i ? ", " : "") + std::to_string(dims[i]);
  return result + "]";
}

}  // namespace anydnn
