#include "libraries/onednn/api.h"

namespace anydnn::libraries::onednn {
namespace {

constexpr int kCpuEngine = 1, kStrictMaths = 0, kCallersScratchpad = 1;
constexpr unsigned kInOrder = 1;

}  // namespace

Api::Api(const runtime::Library& library) {
  library.need(version, "dnnl_version");
  library.need(strided_layout, "dnnl_memory_desc_create_with_strides");
  library.need(tagged_layout, "dnnl_memory_desc_create_with_tag");
  library.need(destroy_layout, "dnnl_memory_desc_destroy");
  library.need(layouts_are_equal, "dnnl_memory_desc_equal");
  library.need(bytes_of, "dnnl_memory_desc_get_size");
  library.need(create_memory, "dnnl_memory_create");
  library.need(move_memory, "dnnl_memory_set_data_handle");
  library.need(destroy_memory, "dnnl_memory_destroy");
  library.need(plan_matmul, "dnnl_matmul_primitive_desc_create");
  library.need(plan_convolution, "dnnl_convolution_forward_primitive_desc_create");
  library.need(plan_input_gradient, "dnnl_convolution_backward_data_primitive_desc_create");
  library.need(plan_weight_gradient, "dnnl_convolution_backward_weights_primitive_desc_create");
  library.need(plan_reorder, "dnnl_reorder_primitive_desc_create");
  library.need(query, "dnnl_primitive_desc_query");
  library.need(query_layout, "dnnl_primitive_desc_query_md");
  library.need(destroy_plan, "dnnl_primitive_desc_destroy");
  library.need(create_primitive, "dnnl_primitive_create");
  library.need(execute, "dnnl_primitive_execute");
  library.need(destroy_primitive, "dnnl_primitive_destroy");
  library.need(wait, "dnnl_stream_wait");
  library.find(openmp.parallel, "GOMP_parallel");
  library.find(openmp.thread_number, "omp_get_thread_num");
  library.find(thread_count, "omp_get_max_threads");
  library.find(set_thread_count, "omp_set_num_threads");

  Status (*create_engine)(void** engine, int kind, size_t index) = nullptr;
  Status (*create_stream)(void** stream, void* engine, unsigned flags) = nullptr;
  Status (*create_attributes)(void** attributes) = nullptr;
  Status (*set_maths)(void* attributes, int mode) = nullptr;
  Status (*set_scratchpad)(void* attributes, int mode) = nullptr;
  library.need(create_engine, "dnnl_engine_create");
  library.need(create_stream, "dnnl_stream_create");
  library.need(create_attributes, "dnnl_primitive_attr_create");
  library.need(set_maths, "dnnl_primitive_attr_set_fpmath_mode");
  library.need(set_scratchpad, "dnnl_primitive_attr_set_scratchpad_mode");
  check(create_engine(&engine, kCpuEngine, 0), "open the CPU");
  check(create_stream(&stream, engine, kInOrder), "create a stream");
  check(create_attributes(&attributes), "create attributes");
  check(set_maths(attributes, kStrictMaths), "keep to float32");
  check(set_scratchpad(attributes, kCallersScratchpad), "take our scratch space");
}

void Api::check(Status status, const char* action) const {
  if (status != 0) fail(ErrorKind::Device, "oneDNN could not {} (status {})", action, status);
}

}  // namespace anydnn::libraries::onednn
