#include "backends/cuda/driver.h"

#include "runtime/library.h"

namespace anydnn::cuda {

void Driver::check(Status status, const char* action) const {
  if (status == kSuccess) return;
  const char* reason = nullptr;
  error_text(status, &reason);
  fail(status == kOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Device,
       "cuda: could not {}: {} (error {})", action, reason ? reason : "no reason given", status);
}

Driver open_driver() {
  const runtime::Library library("libcuda.so.1");
  if (!library) {
    fail(ErrorKind::Device, "NVIDIA's driver is missing or broken; only its cards need it ({})",
         dlerror());
  }
  Driver driver{};
  Status (*initialise)(unsigned flags) = nullptr;
  Status (*version)(int*) = nullptr;
  library.need(initialise, "cuInit");
  library.need(version, "cuDriverGetVersion");
  library.need(driver.error_text, "cuGetErrorString");
  library.need(driver.device_count, "cuDeviceGetCount");
  library.need(driver.device, "cuDeviceGet");
  library.need(driver.device_name, "cuDeviceGetName");
  library.need(driver.device_uuid, "cuDeviceGetUuid_v2");
  library.need(driver.device_memory, "cuDeviceTotalMem_v2");
  library.need(driver.device_attribute, "cuDeviceGetAttribute");
  library.need(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library.need(driver.push_context, "cuCtxPushCurrent_v2");
  library.need(driver.pop_context, "cuCtxPopCurrent_v2");
  library.need(driver.allocate, "cuMemAlloc_v2");
  library.need(driver.free, "cuMemFree_v2");
  library.need(driver.allocate_pinned, "cuMemHostAlloc");
  library.need(driver.copy_to_device, "cuMemcpyHtoDAsync_v2");
  library.need(driver.copy_to_host, "cuMemcpyDtoHAsync_v2");
  library.need(driver.create_stream, "cuStreamCreate");
  library.need(driver.wait_for_stream, "cuStreamSynchronize");
  library.need(driver.create_event, "cuEventCreate");
  library.need(driver.destroy_event, "cuEventDestroy_v2");
  library.need(driver.record_event, "cuEventRecord");
  library.need(driver.wait_for_event, "cuEventSynchronize");
  library.need(driver.elapsed_time, "cuEventElapsedTime");
  library.need(driver.load_module, "cuModuleLoadData");
  library.need(driver.find_function, "cuModuleGetFunction");
  library.need(driver.set_function_attribute, "cuFuncSetAttribute");
  library.need(driver.launch, "cuLaunchKernel");
  library.need(driver.create_graph, "cuGraphCreate");
  library.need(driver.destroy_graph, "cuGraphDestroy");
  library.need(driver.add_kernel_node, "cuGraphAddKernelNode");
  library.need(driver.add_empty_node, "cuGraphAddEmptyNode");
  library.find(driver.add_edges, "cuGraphAddDependencies_v2");
  library.need(driver.instantiate, "cuGraphInstantiateWithFlags");
  library.need(driver.destroy_exec, "cuGraphExecDestroy");
  library.need(driver.update_kernel_node, "cuGraphExecKernelNodeSetParams");
  library.need(driver.launch_graph, "cuGraphLaunch");
  driver.check(initialise(0), "start NVIDIA's driver");
  driver.check(version(&driver.version), "ask for the driver's version");
  return driver;
}

}  // namespace anydnn::cuda
