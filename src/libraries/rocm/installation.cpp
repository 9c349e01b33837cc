#include "libraries/rocm/installation.h"

#include <glob.h>

#include <cstdlib>

#include "libraries/providers.h"
#include "runtime/library_search.h"

namespace anydnn::libraries::rocm {
namespace {

std::vector<std::string> rocblas_names(int hip_major) {
  switch (hip_major) {
    case 5: return {"librocblas.so.3", "librocblas.so.0"};
    case 6: return {"librocblas.so.4"};
    default: return {"librocblas.so.5"};
  }
}

std::string folder_of(const runtime::Library& rocblas) {
  void (*inside)() = nullptr;
  rocblas.need(inside, "rocblas_create_handle");
  return runtime::folder_of_library(reinterpret_cast<void*>(inside));
}

/// Looks for the index that rocBLAS will read. Debian puts the version in the folder's path.
bool has_kernels(const runtime::Library& rocblas, const std::string& chip) {
  const char* chosen = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  const std::string folders =
      chosen ? chosen : text("{}rocblas/{{,*/}}library{{,/{}}}", folder_of(rocblas), chip);
  const std::string pattern = text("{}/TensileLibrary_{{,lazy_}}{}.*", folders, chip);
  glob_t found{};
  const bool exists = glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0;
  globfree(&found);
  return exists;
}

}  // namespace

runtime::Library open_rocblas(const runtime::NativeApi& api) {
  runtime::Library library = open_installed(rocblas_names(api.major_version));
  if (!has_kernels(library, api.architecture)) {
    fail(ErrorKind::Unsupported, "the installed rocBLAS has no kernels for {}", api.architecture);
  }
  return library;
}

runtime::Library open_miopen(const runtime::NativeApi& api) {
  const std::string path = folder_of(open_rocblas(api)) + "libMIOpen.so.1";
  runtime::Library library(path);
  if (!library) fail(ErrorKind::Unsupported, "{}", dlerror());
  return library;
}

}  // namespace anydnn::libraries::rocm
