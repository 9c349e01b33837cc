#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anydnn::runtime {

/// Where to look for a shared library such as "libcudnn.so.9", best first. The bare name leads,
/// since it finds a copy that the process has loaded and those on the library path. Then come the
/// files in CUDA's and ROCm's folders, beside the programs on the PATH, and in pip's packages.
std::vector<std::string> places_of_library(std::string_view name);

/// The folder, with its slash, of the loaded library that holds `symbol`. Empty if there is none.
std::string folder_of_library(const void* symbol);

}  // namespace anydnn::runtime
