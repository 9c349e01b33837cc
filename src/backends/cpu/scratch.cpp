#include "backends/cpu/scratch.h"

#include <pthread.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "core/fail.h"
#include "core/integers.h"

namespace anydnn::cpu {
namespace {

constexpr int64_t kAlignment = 4096;
constexpr int64_t kLargestKept = int64_t{64} << 20;

struct Buffer {
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, &std::free};
  int64_t bytes = 0;
};

}  // namespace

struct Scratch::Stack {
  std::vector<Buffer> buffers;
  size_t used = 0;

  /// Unlike a thread_local, this still exists while the destructors of statics run kernels.
  static Stack& of_this_thread() {
    static const pthread_key_t key = [] {
      pthread_key_t created;
      const auto destroy = [](void* stack) { delete static_cast<Stack*>(stack); };
      ensure(pthread_key_create(&created, destroy) == 0, "cpu: no thread-specific key is left");
      return created;
    }();
    auto* stack = static_cast<Stack*>(pthread_getspecific(key));
    if (!stack) pthread_setspecific(key, stack = new Stack);
    return *stack;
  }
};

Scratch::Scratch(int64_t bytes) : stack_(Stack::of_this_thread()) {
  if (stack_.used == stack_.buffers.size()) stack_.buffers.emplace_back();
  Buffer& buffer = stack_.buffers[stack_.used];
  if (buffer.bytes < bytes) {
    buffer = {};
    buffer.memory.reset(std::aligned_alloc(kAlignment, round_up(bytes, kAlignment)));
    if (!buffer.memory) {
      fail(ErrorKind::OutOfMemory, "cpu: out of memory for {} bytes of working space", bytes);
    }
    buffer.bytes = round_up(bytes, kAlignment);
  }
  data_ = buffer.memory.get();
  ++stack_.used;
}

Scratch::~Scratch() {
  Buffer& buffer = stack_.buffers[--stack_.used];
  if (buffer.bytes > kLargestKept) buffer = {};
}

}  // namespace anydnn::cpu
