#include "backends/cuda/driver.h"

namespace anydnn::cuda {
namespace {

using cuda_hip::kSuccess;
using cuda_hip::Status;

/// A card's primary context is the one that other libraries in the process use too.
void use_primary_contexts(const runtime::Library& library, cuda_hip::Driver& driver) {
  using Context = struct OpaqueContext*;
  Status (*retain)(Context*, int device) = nullptr;
  Status (*push)(Context) = nullptr;
  Status (*pop)(Context*) = nullptr;
  library.need(retain, "cuDevicePrimaryCtxRetain");
  library.need(push, "cuCtxPushCurrent_v2");
  library.need(pop, "cuCtxPopCurrent_v2");
  driver.open_card = [=](int device) {
    Context context = nullptr;
    driver.check(retain(&context, device), "open the card");
    return cuda_hip::CardSwitch{
        .enter = [=] { return push(context) == kSuccess ? std::optional(0) : std::nullopt; },
        .leave =
            [=](int) {
              Context ours = nullptr;
              pop(&ours);
            }};
  };
}

template <typename Signature>
void need(const runtime::Library& library, std::function<Signature>& entry, const char* name) {
  Signature* function = nullptr;
  library.need(function, name);
  entry = function;
}

}  // namespace

cuda_hip::Driver driver_in(const runtime::Library& library) {
  cuda_hip::Driver driver{
      .name = "cuda", .kernels_reach_pinned_memory = true, .most_groups = INT32_MAX};
  Status (*error_text)(Status, const char** text) = nullptr;
  library.need(error_text, "cuGetErrorString");
  driver.error_text = [=](Status status) {
    const char* reason = nullptr;
    error_text(status, &reason);
    return reason;
  };
  use_primary_contexts(library, driver);
  need(library, driver.allocate, "cuMemAlloc_v2");
  library.need(driver.free, "cuMemFree_v2");
  library.need(driver.allocate_pinned, "cuMemHostAlloc");
  library.need(driver.copy_to_device, "cuMemcpyHtoDAsync_v2");
  library.need(driver.copy_to_host, "cuMemcpyDtoHAsync_v2");
  library.need(driver.create_stream, "cuStreamCreate");
  need(library, driver.query_stream, "cuStreamQuery");
  library.need(driver.create_event, "cuEventCreate");
  library.need(driver.destroy_event, "cuEventDestroy_v2");
  library.need(driver.record_event, "cuEventRecord");
  need(library, driver.query_event, "cuEventQuery");
  library.need(driver.elapsed_time, "cuEventElapsedTime");
  library.need(driver.load_module, "cuModuleLoadData");
  library.need(driver.find_function, "cuModuleGetFunction");
  library.need(driver.set_function_attribute, "cuFuncSetAttribute");
  library.need(driver.launch, "cuLaunchKernel");
  library.need(driver.create_graph, "cuGraphCreate");
  library.need(driver.destroy_graph, "cuGraphDestroy");
  need(library, driver.add_kernel_node, "cuGraphAddKernelNode");
  library.need(driver.add_empty_node, "cuGraphAddEmptyNode");
  library.find(driver.add_edges, "cuGraphAddDependencies_v2");  // from CUDA 12.3
  library.need(driver.instantiate, "cuGraphInstantiateWithFlags");
  library.need(driver.destroy_exec, "cuGraphExecDestroy");
  need(library, driver.update_kernel_node, "cuGraphExecKernelNodeSetParams");
  library.need(driver.launch_graph, "cuGraphLaunch");
  library.need(driver.begin_capture, "cuStreamBeginCapture_v2");
  library.need(driver.end_capture, "cuStreamEndCapture");
  library.need(driver.add_child_node, "cuGraphAddChildGraphNode");
  library.need(driver.update_child_node, "cuGraphExecChildGraphNodeSetParams");
  return driver;
}

}  // namespace anydnn::cuda
