#include "core/fail.h"
#include "graph/executable.h"
#include "graph/record.h"

namespace anydnn::graph {

bool fuses_attention(runtime::Device& device, DType type, int64_t, int64_t) {
  return !device.gpu() && type != DType::Float64;
}

std::unique_ptr<Executable> make_gpu_executable(runtime::Gpu& gpu, const std::vector<OrderedTask>&,
                                                const std::vector<Slot>&, int) {
  fail(ErrorKind::Unsupported, "{} has no kernels yet", gpu.info().id);
}

}  // namespace anydnn::graph
