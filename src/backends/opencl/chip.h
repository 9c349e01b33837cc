#pragma once

#include "backends/opencl/api.h"
#include "core/settings.h"
#include "ir/opencl.h"
#include "runtime/discovery.h"
#include "runtime/quirks.h"

namespace anydnn::opencl {

/// What an OpenCL device offers, in this library's terms.
struct Chip {
  cl_platform_id platform = nullptr;
  cl_device_id handle = nullptr;
  DeviceInfo info;
  runtime::DeviceClass device_class = runtime::DeviceClass::SoftwareRasteriser;
  // The rest is set only if `info.usable`.
  std::string uuid, pci;
  Capabilities capabilities;
  std::string identity;
  ir::OpenclOptions dialect;
  uint64_t memory_budget = 0;
  runtime::Quirks quirks;
};

Chip inspect(cl_platform_id platform, cl_device_id handle, const Settings& settings);

}  // namespace anydnn::opencl
