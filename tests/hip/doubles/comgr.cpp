// The little of ROCm's code object manager that anydnn asks for.
#include <vector>

#include "chips.h"
#include "common.h"

extern "C" {

void amd_comgr_get_version(size_t* major, size_t* minor) {
  *major = 2;
  *minor = 8;
}

int amd_comgr_get_isa_count(size_t* count) {
  *count = std::size(doubles::kChips);
  return 0;
}

int amd_comgr_get_isa_name(size_t index, const char** name) {
  EXPECT_OR_RETURN(index < std::size(doubles::kChips), 2);
  static thread_local std::string text;
  text = "amdgcn-amd-amdhsa--" + std::string(doubles::kChips[index].name);
  *name = text.c_str();
  return 0;
}
}
