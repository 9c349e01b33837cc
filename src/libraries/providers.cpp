#include "libraries/providers.h"

#include "libraries/rocm/rocm.h"
#include "runtime/library_search.h"

namespace anydnn::libraries {

std::vector<Provider> providers() {
  return {cublas_lt_provider(), cudnn_provider(), onednn_provider(), rocm::miopen(),
          rocm::rocblas()};
}

runtime::Library open_installed(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    for (const std::string& place : runtime::places_of_library(name)) {
      if (runtime::Library library{place}) return library;
    }
  }
  fail(ErrorKind::Unsupported, "{} was not found", names[0]);
}

}  // namespace anydnn::libraries
