#include "runtime/gpus.h"

#include <map>

#include "backends/cuda/cuda.h"
#include "backends/hip/hip.h"
#include "backends/opencl/opencl.h"
#include "backends/vulkan/vulkan.h"

namespace anydnn::runtime {

Gpu& open_gpu(std::string_view backend, const Settings& chosen) {
  const std::map<std::string_view, decltype(&vulkan::discover)> backends = {
      {"cuda", cuda::discover},
      {"hip", hip::discover},
      {"opencl", opencl::discover},
      {"vulkan", vulkan::discover},
  };
  const std::vector<FoundDevice> found = backends.at(backend)(chosen);
  const std::vector<int> order = ranking(found);
  if (order.empty()) throw std::runtime_error("no device: " + found.at(0).info.reason);
  return *found[order.front()].open().release()->gpu();
}

}  // namespace anydnn::runtime
