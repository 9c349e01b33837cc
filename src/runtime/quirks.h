// What drivers are known to get wrong, for every back end. Faults that a small kernel is sure to
// show need no row: runtime/self_test.h finds those.
#pragma once

#include <string_view>
#include <vector>

#include "anydnn/device.h"
#include "core/capabilities.h"

namespace anydnn::runtime {

enum class Quirk : uint8_t {
  // Quirks::apply() acts on these.
  Unusable,
  BadSubgroups,
  BadMatrixUnits,
  OffsetsWrapAt4GiB,
  SubgroupsKeepInStep,
  // A back end asks for these.
  AlwaysWidestSubgroups,
  UnderstatesKernelThreads,
  CrashesInParallelBuilds,
  BuildsOneAtATime,
};

struct DriverFacts {
  std::string_view api;      // the back end's name
  std::string_view driver;   // Vulkan's driverName, or OpenCL's platform
  std::string_view version;  // begins as "1.2.7" does, if the driver says
  uint32_t vendor = 0;       // see runtime/family.h
  ChipFamily family = ChipFamily::Other;
  int subgroup_size = 0;  // as the driver reports it
};

struct QuirkRow;

/// The rows of the table that hold for one device.
class Quirks {
 public:
  Quirks() = default;
  explicit Quirks(const DriverFacts& facts);

  bool has(Quirk quirk) const;
  /// Takes from a usable device what it must not use, and says so in DeviceInfo::reason.
  void apply(DeviceInfo& info, Capabilities& can) const;

 private:
  std::vector<const QuirkRow*> rows_;
};

}  // namespace anydnn::runtime
