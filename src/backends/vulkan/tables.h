#pragma once

#include <map>

#include "backends/vulkan/buffer.h"

namespace anydnn::vulkan {

/// Room for the arguments of one run.
struct Table {
  const Buffer* buffer = nullptr;   // kernels read here
  const Buffer* staging = nullptr;  // the host writes here, if it cannot reach `buffer`
  VkDescriptorSet descriptors = VK_NULL_HANDLE;
  uint64_t offset = 0;
  uint64_t capacity = 0;

  /// For writing only: a read may cross the bus.
  uint64_t* words() const {
    return reinterpret_cast<uint64_t*>((staging ? staging : buffer)->host + offset);
  }
};

/// Cuts tables from pages that it keeps for good, so that a new recording seldom calls the driver.
class Tables {
 public:
  explicit Tables(const Context& context) : context_(context) {}

  Table take(uint64_t bytes);
  /// The device must have finished with it.
  void give_back(const Table& table) { spare_[table.capacity].push_back(table); }

 private:
  void add_page(uint64_t capacity);
  VkDescriptorSet describe(const Buffer& buffer) const;

  const Context& context_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::map<uint64_t, std::vector<Table>> spare_;  // by capacity, a power of two
};

}  // namespace anydnn::vulkan
