#pragma once

#include <map>
#include <mutex>

#include "libraries/library.h"

namespace anydnn::libraries::rocm {

using Words = std::span<const uint64_t>;

/// A library's handles on one card. Each stream has its own, since a handle serves one thread, and
/// the device must not wait while the loader's thread compiles.
class Session {
 public:
  using Work = std::function<void(void* handle, Words words)>;

  Session(const runtime::NativeApi& api, std::function<void*(void* stream)> create_handle);

  /// For the loader's own questions.
  void* loader_handle() { return handle_for(loader_stream_); }

  /// Makes `work` the recipe's call, and runs it once on zeros. These libraries load or compile a
  /// kernel when it is first called, which thus happens here. False if there is no room for that.
  bool rehearse(Recipe& recipe, Work work);

 private:
  class Call;

  void* handle_for(void* stream);

  int (*allocate_)(void** address, size_t bytes) = nullptr;
  int (*free_)(void* address) = nullptr;  // it waits for the work that is queued
  int (*fill_)(void* address, int byte, size_t bytes, void* stream) = nullptr;
  int (*take_last_error_)() = nullptr;
  void* loader_stream_ = nullptr;

  const std::function<void*(void* stream)> create_handle_;
  std::mutex mutex_;  // guards the map
  std::map<void*, void*> handles_;
};

}  // namespace anydnn::libraries::rocm
