#pragma once

#include <string>

#include "anydnn/tensor.h"

inline constexpr int64_t kSide = 28;
inline constexpr int64_t kClasses = 10;

struct Dataset {
  anydnn::Tensor images;  // uint8 [N, 28, 28]
  anydnn::Tensor labels;  // int64 [N]

  int64_t size() const { return labels.numel(); }
};

/// Reads the IDX files of one `part`, "train" or "t10k", which may be gzipped.
Dataset load_dataset(const std::string& folder, const std::string& part, anydnn::Device device);
