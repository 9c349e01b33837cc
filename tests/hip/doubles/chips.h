#pragma once

#include <string>
#include <string_view>

namespace doubles {

struct Chip {
  std::string_view name;
  int wave;
  const char* features;  // as options that builtins.h understands
};

/// What the doubles of hipRTC and comgr know. The last is not in anydnn's own table.
inline constexpr Chip kChips[] = {
    {"gfx803", 64, ""},
    {"gfx900", 64, ""},
    {"gfx90a", 64, "-DHAS_FLOAT_ATOMICS -DHAS_MFMA"},
    {"gfx942", 64, "-DHAS_FLOAT_ATOMICS -DHAS_MFMA"},
    {"gfx1030", 32, ""},
    {"gfx1031", 32, ""},
    {"gfx1100", 32, "-DHAS_FLOAT_ATOMICS -DHAS_WMMA_RDNA3"},
    {"gfx1201", 32, "-DHAS_FLOAT_ATOMICS -DHAS_WMMA_RDNA4"},
    {"gfx1310", 32, ""},
};

inline const Chip* chip_for(std::string_view target) {
  for (const Chip& chip : kChips) {
    if (chip.name == target.substr(0, target.find(':'))) return &chip;
  }
  return nullptr;
}

}  // namespace doubles
