#include "backends/opencl/device.h"
#include "backends/opencl/opencl.h"
#include "core/fail.h"
#include "core/platform.h"

namespace anydnn::opencl {
namespace {

/// The status `none` stands for an empty list.
template <typename Handle, typename Function, typename... Args>
std::vector<Handle> enumerate(std::string_view call, cl_int none, Function function, Args... args) {
  cl_uint count = 0;
  const cl_int status = function(args..., 0, nullptr, &count);
  if (status == none) return {};
  check(status, call);
  std::vector<Handle> handles(count);
  if (count > 0) check(function(args..., count, handles.data(), nullptr), call);
  return handles;
}

/// Khronos's loader cuts its list of drivers at the first colon as it reads it, so a child process
/// would find only one.
std::vector<cl_platform_id> platforms() {
  const char* const name = "OCL_ICD_FILENAMES";
  const std::string drivers = platform::variable(name);
  std::vector<cl_platform_id> all = enumerate<cl_platform_id>(
      "clGetPlatformIDs", CL_PLATFORM_NOT_FOUND_KHR, api().GetPlatformIDs);
  platform::mend_variable(name, drivers);
  return all;
}

std::string why_no_device(const std::string& platform) {
  if (platform != "rusticl") return "this driver found no device";
  return "Rusticl lists a GPU only when it is enabled: set RUSTICL_ENABLE to radeonsi for AMD, "
         "iris for Intel or panfrost for Mali";
}

class Search {
 public:
  explicit Search(const Settings& settings) : settings_(settings) {
    attempt("an OpenCL driver", [&] {
      for (cl_platform_id platform : platforms()) {
        const std::string name = query_text(api().GetPlatformInfo, platform, CL_PLATFORM_NAME);
        attempt(name, [&] { add_devices_of(platform, name); });
      }
      if (found.empty())
        fail(ErrorKind::Device, "no OpenCL driver works here, so install your GPU's");
    });
  }

  std::vector<runtime::FoundDevice> found;

 private:
  /// An error becomes an unusable entry, and spoils nothing else.
  void attempt(const std::string& name, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      add({.info = {.name = name, .reason = error.what()}});
    }
  }

  void add_devices_of(cl_platform_id platform, const std::string& name) {
    const std::vector<cl_device_id> devices = enumerate<cl_device_id>(
        "clGetDeviceIDs", CL_DEVICE_NOT_FOUND, api().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
    if (devices.empty()) add({.info = {.name = name, .reason = why_no_device(name)}});
    for (cl_device_id device : devices) {
      attempt(name, [&] { add(inspect(platform, device, settings_)); });
    }
  }

  void add(Chip chip) {
    chip.info.id = text("opencl:{}", found.size());
    found.push_back({.info = chip.info,
                     .device_class = chip.device_class,
                     .speed = runtime::rough_speed(chip.info, chip.capabilities),
                     .uuid = chip.uuid,
                     .open = [chip] { return open(chip); },
                     .pci = chip.pci});
  }

  const Settings& settings_;
};

}  // namespace

std::vector<runtime::FoundDevice> discover(const Settings& settings) {
  return Search(settings).found;
}

}  // namespace anydnn::opencl
