// An OpenCL driver with three platforms, none of them usable: Rusticl before it is enabled, Clover
// with OpenCL 1.1, and one that fails.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include <cstring>
#include <string_view>

// NOLINTBEGIN(bugprone-reserved-identifier): OpenCL names these.
struct _cl_platform_id {
  const cl_icd_dispatch* calls;
  const char* name;
  cl_int device_status;
};
struct _cl_device_id {
  const cl_icd_dispatch* calls;
};
// NOLINTEND(bugprone-reserved-identifier)

namespace {

cl_icd_dispatch calls;
_cl_platform_id platforms[] = {{&calls, "rusticl", CL_DEVICE_NOT_FOUND},
                               {&calls, "Clover", CL_SUCCESS},
                               {&calls, "Broken", CL_OUT_OF_HOST_MEMORY}};
_cl_device_id only_device = {&calls};

cl_int answer(const void* bytes, size_t length, size_t room, void* place, size_t* needed) {
  if (place && room < length) return CL_INVALID_VALUE;
  if (place) std::memcpy(place, bytes, length);
  if (needed) *needed = length;
  return CL_SUCCESS;
}

cl_int platform_info(cl_platform_id platform, cl_platform_info what, size_t room, void* place,
                     size_t* needed) {
  const char* words = what == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : platform->name;
  return answer(words, std::strlen(words) + 1, room, place, needed);
}

cl_int device_ids(cl_platform_id platform, cl_device_type, cl_uint, cl_device_id* devices,
                  cl_uint* count) {
  if (platform->device_status != CL_SUCCESS) return platform->device_status;
  if (devices) *devices = &only_device;
  if (count) *count = 1;
  return CL_SUCCESS;
}

cl_int device_info(cl_device_id, cl_device_info what, size_t room, void* place, size_t* needed) {
  const cl_device_type type = CL_DEVICE_TYPE_GPU;
  const cl_bool unified = CL_FALSE;
  if (what == CL_DEVICE_TYPE) return answer(&type, sizeof type, room, place, needed);
  if (what == CL_DEVICE_HOST_UNIFIED_MEMORY)
    return answer(&unified, sizeof unified, room, place, needed);
  const char* words = what == CL_DEVICE_VERSION ? "OpenCL 1.1 Mesa" : "old card";
  return answer(words, std::strlen(words) + 1, room, place, needed);
}

cl_int platform_ids(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  calls.clGetPlatformInfo = platform_info;
  calls.clGetDeviceIDs = device_ids;
  calls.clGetDeviceInfo = device_info;
  for (cl_uint i = 0; ids && i < room && i < std::size(platforms); ++i) ids[i] = &platforms[i];
  if (count) *count = std::size(platforms);
  return CL_SUCCESS;
}

}  // namespace

extern "C" void* clGetExtensionFunctionAddress(const char* name) {
  const std::string_view wanted = name;
  if (wanted == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(platform_ids);
  return wanted == "clGetPlatformInfo" ? reinterpret_cast<void*>(platform_info) : nullptr;
}
