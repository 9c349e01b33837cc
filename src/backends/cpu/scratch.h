#pragma once

#include <cstddef>
#include <cstdint>

namespace anydnn::cpu {

/// Uninitialised working memory for one scope, aligned for any vector. A thread keeps what it has
/// used, up to a limit, so that the next kernel finds it mapped and cached.
class Scratch {
 public:
  /// Throws ErrorKind::OutOfMemory.
  explicit Scratch(int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  struct Stack;
  Stack& stack_;
  void* data_ = nullptr;
};

}  // namespace anydnn::cpu
