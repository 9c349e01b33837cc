#pragma once

#include <string>
#include <vector>

namespace anydnn::cuda {

/// NVIDIA's run-time compiler. Several threads may use it at once.
class Nvrtc {
 public:
  /// The first installed NVRTC that knows the chip and is no newer than the driver's major version.
  /// If there is none, it throws and says what to install.
  static Nvrtc find(int compute_capability, int driver_major);

  /// A cubin. It throws the compiler's messages.
  std::string compile(const std::string& source) const;
  std::string version() const;
  /// The version and the options.
  std::string description() const;

 private:
  using Program = struct OpaqueProgram*;

  Nvrtc() = default;
  /// False if there is no such library.
  bool open(const std::string& path);
  /// False if it cannot compile for the chip.
  bool aim_at(int compute_capability);

  int (*version_)(int* major, int* minor) = nullptr;
  const char* (*error_text_)(int) = nullptr;
  int (*count_targets_)(int*) = nullptr;
  int (*list_targets_)(int*) = nullptr;
  int (*create_)(Program*, const char* source, const char* name, int headers, const char* const*,
                 const char* const*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  int (*compile_)(Program, int count, const char* const* options) = nullptr;
  int (*log_size_)(Program, size_t*) = nullptr;
  int (*log_)(Program, char*) = nullptr;
  int (*cubin_size_)(Program, size_t*) = nullptr;
  int (*cubin_)(Program, char*) = nullptr;

  int major_ = 0, minor_ = 0;
  std::vector<std::string> options_;
};

}  // namespace anydnn::cuda
