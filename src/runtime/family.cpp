#include "runtime/family.h"

#include <algorithm>
#include <charconv>

#include "core/names.h"

namespace anydnn::runtime {
namespace {

using enum ChipFamily;

/// Words in devices' names, among them the code names that Mesa adds. The first match counts.
constexpr std::pair<std::string_view, ChipFamily> kTelltales[] = {
    {"polaris", Polaris}, {"ellesmere", Polaris}, {"baffin", Polaris},  {"vegam", Polaris},
    {"fiji", Polaris},    {"tonga", Polaris},     {"hawaii", Polaris},  {"vega", Vega},
    {"radeonvii", Vega},  {"raven", Vega},        {"renoir", Vega},     {"navi1", Rdna2},
    {"navi2", Rdna2},     {"vangogh", Rdna2},     {"rembrandt", Rdna2}, {"mendocino", Rdna2},
    {"navi", Rdna3},      {"phoenix", Rdna3},     {"strix", Rdna3},     {"instinct", Cdna},
    {"intel", Intel},     {"apple", Apple},       {"mali", Mali},       {"immortalis", Mali}};

}  // namespace

ChipFamily amd_family(std::string_view architecture) {
  if (!architecture.starts_with("gfx")) return Other;
  unsigned number = 0;  // the last digit, the stepping, is hexadecimal
  std::from_chars(architecture.data() + 3, architecture.data() + architecture.size(), number, 16);
  if (number >= 0x1100) return Rdna3;
  if (number >= 0x1000) return Rdna2;
  if (number == 0x908 || number == 0x90a || number >= 0x940) return Cdna;
  if (number >= 0x900) return Vega;
  return number >= 0x600 ? Polaris : Other;
}

ChipFamily family_of(uint32_t vendor, std::string_view name) {
  if (vendor == kNvidia) return Nvidia;
  if (vendor == kIntel) return Intel;
  const std::string letters = normalised(name);
  if (const size_t at = letters.find("gfx"); at != letters.npos) {
    return amd_family(std::string_view(letters).substr(at));
  }
  const auto* found = std::ranges::find_if(kTelltales, [&](const auto& telltale) {
    return letters.find(telltale.first) != letters.npos;
  });
  return found == std::end(kTelltales) ? Other : found->second;
}

std::string_view name_of(ChipFamily family) {
  constexpr std::string_view kNames[] = {"other", "NVIDIA", "Polaris", "Vega",  "RDNA2",
                                         "RDNA3", "CDNA",   "Intel",   "Apple", "Mali"};
  static_assert(std::size(kNames) == static_cast<int>(Mali) + 1);
  return kNames[static_cast<int>(family)];
}

}  // namespace anydnn::runtime
