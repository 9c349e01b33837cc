#include "backends/cuda/nvrtc.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "runtime/library.h"

namespace anydnn::cuda {
namespace {

constexpr int kOldestMajor = 11;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Where a toolkit, a conda environment or a Python may be installed. Never a relative path.
std::vector<std::string> prefixes() {
  std::vector<std::string> all = {variable("CUDA_HOME"), variable("CUDA_PATH")};
  std::istringstream path(variable("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) all.push_back(folder + "/..");
  }
  all.insert(all.end(), {variable("HOME") + "/.local", "/usr/local/cuda", "/opt/cuda"});
  std::erase_if(all, [](const std::string& prefix) { return !prefix.starts_with('/'); });
  return all;
}

/// The bare name comes first: it also finds a copy that the process has already loaded.
std::vector<std::string> places_for(int major) {
  const std::string name =
      major == kOldestMajor ? "libnvrtc.so.11.2" : text("libnvrtc.so.{}", major);
  std::vector<std::string> places = {name};
  for (const std::string& prefix : prefixes()) {
    for (const char* folder : {"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"}) {
      glob_t found{};
      if (glob(text("{}/{}/{}", prefix, folder, name).c_str(), 0, nullptr, &found) == 0) {
        places.insert(places.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
      }
      globfree(&found);
    }
  }
  return places;
}

}  // namespace

Nvrtc Nvrtc::find(int compute_capability, int driver_major) {
  std::string unfit;
  for (int major = driver_major; major >= kOldestMajor; --major) {
    for (const std::string& place : places_for(major)) {
      Nvrtc nvrtc;
      if (!nvrtc.open(place)) continue;
      if (nvrtc.aim_at(compute_capability)) return nvrtc;
      unfit = nvrtc.version();
    }
  }
  if (!unfit.empty()) {
    fail(ErrorKind::Device,
         "{} does not know this chip (sm_{}); install a release that does, or use 'vulkan'", unfit,
         compute_capability);
  }
  fail(ErrorKind::Device,
       "NVRTC {0} or older (libnvrtc.so.{0}) was not found; install the CUDA toolkit or its NVRTC "
       "package, or set CUDA_HOME, or use 'vulkan'",
       driver_major);
}

bool Nvrtc::open(const std::string& path) {
  const runtime::Library library(path);
  if (!library) return false;
  library.need(version_, "nvrtcVersion");
  library.need(error_text_, "nvrtcGetErrorString");
  library.need(count_targets_, "nvrtcGetNumSupportedArchs");
  library.need(list_targets_, "nvrtcGetSupportedArchs");
  library.need(create_, "nvrtcCreateProgram");
  library.need(destroy_, "nvrtcDestroyProgram");
  library.need(compile_, "nvrtcCompileProgram");
  library.need(log_size_, "nvrtcGetProgramLogSize");
  library.need(log_, "nvrtcGetProgramLog");
  library.need(cubin_size_, "nvrtcGetCUBINSize");
  library.need(cubin_, "nvrtcGetCUBIN");
  version_(&major_, &minor_);

  // NVRTC opens its built-ins by their bare name, and may not look beside itself.
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(version_), &self) != 0) {
    const std::string file = self.dli_fname;
    const runtime::Library builtins(
        text("{}libnvrtc-builtins.so.{}.{}", file.substr(0, file.rfind('/') + 1), major_, minor_));
  }
  return true;
}

bool Nvrtc::aim_at(int compute_capability) {
  int count = 0;
  count_targets_(&count);
  std::vector<int> targets(count);
  list_targets_(targets.data());
  // A cubin also runs on the later chips of its generation.
  std::erase_if(targets, [&](int target) {
    return target / 10 != compute_capability / 10 || target > compute_capability;
  });
  if (targets.empty()) return false;
  // The maths library counts on no better division and roots than Vulkan promises.
  options_ = {text("--gpu-architecture=sm_{}", std::ranges::max(targets)), "--prec-div=false",
              "--prec-sqrt=false", "--disable-warnings"};
  if (std::pair(major_, minor_) >= std::pair(12, 4)) options_.emplace_back("--minimal");
  if (major_ >= 13) options_.emplace_back("--no-cache");  // we have our own
  return true;
}

std::string Nvrtc::version() const { return text("NVRTC {}.{}", major_, minor_); }

std::string Nvrtc::description() const {
  std::string result = version();
  for (const std::string& option : options_) result += " " + option;
  return result;
}

std::string Nvrtc::compile(const std::string& source) const {
  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());

  Program program = nullptr;
  int status = create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status == 0) status = compile_(program, static_cast<int>(options.size()), options.data());
  const bool compiled = status == 0;
  size_t size = 0;
  (compiled ? cubin_size_ : log_size_)(program, &size);
  std::string output(size, '\0');
  (compiled ? cubin_ : log_)(program, output.data());
  destroy_(&program);
  if (!compiled) {
    fail(ErrorKind::Device, "{} refused a kernel ({}): {}", version(), error_text_(status),
         output.c_str());
  }
  return output;
}

}  // namespace anydnn::cuda
