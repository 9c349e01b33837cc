#pragma once

#include <memory>

#include "backends/vulkan/context.h"

namespace anydnn::vulkan {

enum class Purpose : uint8_t {
  Tensors,   // the device's own memory, within its budget; mapped if unified, and perhaps if small
  Table,     // for arguments, close to the kernels; mapped if the host can reach it
  Upload,    // pinned, and written by the host
  Download,  // pinned, written by copies or kernels, and read by the host
};

/// A buffer over a whole allocation of its own.
class Buffer : public runtime::Memory {
 public:
  explicit Buffer(const Context& context) : context_(context) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() override;

  /// Returns false if the driver has no such memory to give.
  bool allocate(Purpose purpose, uint64_t bytes);
  /// Leaves it allocated for good.
  void abandon() {
    handle = VK_NULL_HANDLE;
    memory_ = VK_NULL_HANDLE;
  }

  VkBuffer handle = VK_NULL_HANDLE;
  VkDeviceAddress address = 0;
  bool host_cached = false;  // the host reads it at full speed
  uint64_t last_use = 0;     // the last submission that may touch it

 private:
  bool try_memory_type(uint32_t type, Purpose purpose, uint64_t bytes);

  const Context& context_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  uint32_t heap_ = 0;
};

/// For the back end's own needs. Throws if there is no memory.
std::unique_ptr<Buffer> make_buffer(const Context& context, Purpose purpose, uint64_t bytes);

inline Buffer& buffer_of(runtime::Address address) { return static_cast<Buffer&>(*address.memory); }

}  // namespace anydnn::vulkan
