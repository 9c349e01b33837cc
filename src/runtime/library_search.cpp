#include "runtime/library_search.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <sstream>

#include "core/fail.h"

namespace anydnn::runtime {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Where a toolkit, a conda environment or a Python may be installed. Never a relative path.
std::vector<std::string> prefixes() {
  std::vector<std::string> all = {variable("CUDA_HOME"), variable("CUDA_PATH"),
                                  variable("ROCM_PATH"), variable("HIP_PATH")};
  std::istringstream path(variable("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) all.push_back(folder + "/..");
  }
  all.insert(all.end(),
             {variable("HOME") + "/.local", "/usr/local/cuda", "/opt/cuda", "/opt/rocm"});
  std::erase_if(all, [](const std::string& prefix) { return !prefix.starts_with('/'); });
  return all;
}

}  // namespace

std::vector<std::string> places_of_library(std::string_view name) {
  std::vector<std::string> places = {std::string(name)};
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

std::string folder_of_library(const void* symbol) {
  Dl_info library{};
  if (dladdr(symbol, &library) == 0) return {};
  const std::string file = library.dli_fname;
  return file.substr(0, file.rfind('/') + 1);
}

}  // namespace anydnn::runtime
