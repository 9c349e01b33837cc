#pragma once

#include <string>
#include <vector>

#include "runtime/library.h"

namespace anydnn::cuda_hip {

/// NVRTC or hipRTC, set up for one chip. Several threads may use it at once.
class Rtc {
 public:
  /// Machine code, as an ELF file. It throws the compiler's messages.
  std::string compile(const std::string& source) const;
  const std::string& version() const { return version_; }
  const std::vector<std::string>& options() const { return options_; }
  /// The version and the options.
  std::string description() const;

 protected:
  /// The library's functions start with `prefix`, and call their output `code`.
  Rtc(const runtime::Library& library, const char* prefix, const char* code);

  std::string version_;
  std::vector<std::string> options_;

 private:
  using Program = struct OpaqueProgram*;

  const char* (*error_text_)(int) = nullptr;
  int (*create_)(Program*, const char* source, const char* name, int headers, const char* const*,
                 const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*compile_)(Program, int count, const char* const* options) = nullptr;
  int (*log_size_)(Program, size_t*) = nullptr;
  int (*log_)(Program, char*) = nullptr;
  int (*code_size_)(Program, size_t*) = nullptr;
  int (*code_)(Program, char*) = nullptr;
};

}  // namespace anydnn::cuda_hip
