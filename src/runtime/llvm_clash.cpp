#include "runtime/llvm_clash.h"

#include <dlfcn.h>

#include <string>

#include "core/fail.h"

namespace anydnn::runtime {
namespace {

constexpr const char* kOrdinarySymbol = "LLVMContextCreate";
/// FoldingSet<AttributeImpl>::getFoldingSetInfo()::Info, a table of functions.
constexpr const char* kMergedSymbol =
    "_ZZN4llvm10FoldingSetINS_13AttributeImplEE17getFoldingSetInfoEvE4Info";

std::string file_of(const void* address) {
  Dl_info library{};
  return address && dladdr(address, &library) != 0 ? library.dli_fname : "";
}

/// The file in which a loaded library finds a symbol, or nothing.
std::string provider(const std::string& library, const char* symbol) {
  void* handle = library.empty() ? nullptr : dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return {};
  std::string file = file_of(dlsym(handle, symbol));
  dlclose(handle);
  return file;
}

}  // namespace

void refuse_clashing_llvm(const void* address) {
  const std::string own = provider(file_of(address), kOrdinarySymbol);
  const std::string other = provider(own, kMergedSymbol);
  if (other.empty() || other == own) return;
  fail(ErrorKind::Device,
       "its driver's compiler ({}) cannot share a process with one that was loaded before ({}); "
       "open this device first, as ANYDNN_DEVICE does",
       own, other);
}

}  // namespace anydnn::runtime
