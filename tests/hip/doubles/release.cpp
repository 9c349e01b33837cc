// What differs between releases of the HIP runtime. This is compiled once for each RELEASE.
#include <cstring>

#include "runtime.h"

namespace {

template <typename Properties>
hipError_t describe(Properties* properties, int card) {
  EXPECT(properties && doubles::is_card(card));
  std::memset(properties, '?', sizeof *properties);
  std::strcpy(properties->name, "Radeon Double");
  std::strcpy(properties->gcnArchName, doubles::cards()[card].c_str());
  return hipSuccess;
}

}  // namespace

hipError_t hipRuntimeGetVersion(int* version) {
  if (RELEASE < 60'000'000 && doubles::cards().empty()) return hipErrorNoDevice;
  *version = RELEASE;
  return hipSuccess;
}

// Every release has this name, with ROCm 5's layout.
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int card) {
  return describe(properties, card);
}

#if RELEASE >= 60000000
/// hipDeviceProp_tR0600, which the headers here predate.
struct NewProperties {
  char name[256];
  char for_cuda[904];
  char gcnArchName[256];
  char for_hip[56];
};
static_assert(sizeof(NewProperties) == 1472);

extern "C" hipError_t hipGetDevicePropertiesR0600(NewProperties* properties, int card) {
  return describe(properties, card);
}
#endif
