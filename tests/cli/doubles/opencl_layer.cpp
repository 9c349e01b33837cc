// A layer for the OpenCL loader that makes a software driver act as another, or as a faulty one.
// PRETEND names the part. Kernels really run, from source that the part has changed.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace {

using Answers = std::map<cl_device_info, std::string>;
using Edit = std::pair<std::string, std::string>;

struct Part {
  Answers answers;          // to clGetDeviceInfo, as bytes
  std::string prelude;      // goes before each kernel's source
  std::vector<Edit> edits;  // replacements in that source
  bool crashes = false;
};

template <typename Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string terminated(const std::string& words) { return words + '\0'; }

Answers gpu(cl_uint vendor, const std::string& name, const std::string& extensions) {
  return {{CL_DEVICE_TYPE, bytes_of<cl_device_type>(CL_DEVICE_TYPE_GPU)},
          {CL_DEVICE_VENDOR_ID, bytes_of(vendor)},
          {CL_DEVICE_NAME, terminated(name)},
          {CL_DEVICE_EXTENSIONS, terminated(extensions)}};
}

/// For a chip with one width, whose kernels do not ask for it.
Edit always_as_wide_as(int width) {
  return {"kernel void",
          "__attribute__((intel_reqd_sub_group_size(" + std::to_string(width) + "))) kernel void"};
}

/// Intel's runtime then runs a subgroup's threads in a loop, which compiles many times faster.
Edit unvectorised() {
  return {"kernel void", "__attribute__((vec_type_hint(float4))) kernel void"};
}

Part amd() {
  Part part{gpu(0x1002, "gfx1030", "cl_amd_device_attribute_query cl_amd_assembly_program")};
  part.answers[CL_DEVICE_WAVEFRONT_WIDTH_AMD] = bytes_of<cl_uint>(32);
  part.answers[CL_DEVICE_TOPOLOGY_AMD] = std::string(24, '\1');
  part.prelude = R"(
#define __builtin_amdgcn_uicmp(a, b, unequal) sub_group_any((a) != (b))
#define __builtin_amdgcn_ds_bpermute(byte, value) intel_sub_group_shuffle(value, (uint)(byte) / 4)
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_wave_barrier() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
)";
  part.edits = {always_as_wide_as(32)};
  return part;
}

Part mali() {
  Part part{gpu(0x13B5, "Mali-G78 r1p1", "cl_khr_subgroups cl_khr_subgroup_shuffle")};
  part.answers[CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE] = bytes_of<size_t>(16);
  part.edits = {always_as_wide_as(16)};
  return part;
}

// As cl_intel_subgroup_matrix_multiply_accumulate defines it. A thread holds a column of `b` and of
// the sum. Element i of `a` is this thread's share of row i, in the order of the threads.
constexpr const char* kMatrixInstruction = R"(
float8 widen(ushort8 bits, bool bfloat) {
  return bfloat ? as_float8(convert_uint8(bits) << 16) : vload_half8(0, (const half*)&bits);
}
__attribute__((noinline)) float8 multiply(uint8 a, int8 b, float8 sum, bool bfloat) {
  ushort column[16];
  vstore16(as_ushort16(b), 0, column);
  for (uint k = 0; k < 16; ++k) {
    uint8 rows = intel_sub_group_shuffle(a, k / PER_THREAD) >> (16 * (k % PER_THREAD));
    sum += widen(convert_ushort8(rows), bfloat) * widen((ushort8)column[k], bfloat);
  }
  return sum;
}
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, sum) multiply(SHARE(a), b, sum, false)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, sum) multiply(SHARE(a), b, sum, true)
)";

Part with_matrix_units(size_t width) {
  return {{{CL_DEVICE_EXTENSIONS,
            terminated("cl_khr_fp16 cl_intel_subgroups cl_intel_required_subgroup_size "
                       "cl_intel_subgroup_matrix_multiply_accumulate")},
           {CL_DEVICE_SUB_GROUP_SIZES_INTEL, bytes_of(width) + bytes_of<size_t>(32)}},
          std::string(width == 8 ? "#define PER_THREAD 2\n#define SHARE as_uint8\n"
                                 : "#define PER_THREAD 1\n"
                                   "#define SHARE(a) convert_uint8(as_ushort8(a))\n") +
              kMatrixInstruction,
          {unvectorised()}};
}

Part with_faulty_matrix_units() {
  Part part = with_matrix_units(16);
  part.edits = {{"k < 16", "k < 15"}};
  return part;
}

const Part& part() {
  static const std::map<std::string, Part> parts = {
      {"unvectorised", {.edits = {unvectorised()}}},
      {"amd", amd()},
      {"mali", mali()},
      {"unknown_chip", {gpu(0xABCD, "Something New", "")}},
      {"khronos",
       {{{CL_DEVICE_EXTENSIONS,
          terminated("cl_khr_subgroup_shuffle cl_intel_required_subgroup_size")}}}},
      {"dpas8", with_matrix_units(8)},
      {"dpas16", with_matrix_units(16)},
      {"faulty_dpas", with_faulty_matrix_units()},
      {"narrow_subgroups", {.edits = {{"sub_group_size(64)", "sub_group_size(32)"}}}},
      {"truncating_halves",
       {.answers = {{CL_DEVICE_EXTENSIONS, terminated("cl_khr_fp16")}},
        .edits = {{"_rte(", "_rtz("}}}},
      {"short_doubles", {.edits = {{"double r;", "float r;"}}}},
      {"short_longs", {.edits = {{"(ulong)v", "(ulong)(ushort)v"}}}},
      {"crashing_compiler", {.crashes = true}},
      {"no_code_for_the_chip", {gpu(0xABCD, "Something New", ""), "#error unsupported chip\n"}},
  };
  return parts.at(std::getenv("PRETEND"));
}

const cl_icd_dispatch* driver = nullptr;

cl_int answer(const std::string& bytes, size_t room, void* place, size_t* needed) {
  if (place && room < bytes.size()) return CL_INVALID_VALUE;
  if (place) bytes.copy(static_cast<char*>(place), bytes.size());
  if (needed) *needed = bytes.size();
  return CL_SUCCESS;
}

cl_int device_info(cl_device_id device, cl_device_info what, size_t room, void* place,
                   size_t* needed) {
  if (part().answers.contains(what)) return answer(part().answers.at(what), room, place, needed);
  return driver->clGetDeviceInfo(device, what, room, place, needed);
}

cl_program create_program(cl_context context, cl_uint /*count*/, const char** strings,
                          const size_t* /*lengths*/, cl_int* status) {
  if (part().crashes) std::raise(SIGKILL);  // leaves no core file
  std::string source = part().prelude + strings[0];
  for (const auto& [from, to] : part().edits) {
    for (size_t at = source.find(from); at != source.npos; at = source.find(from, at + to.size())) {
      source.replace(at, from.size(), to);
    }
  }
  const char* letters = source.c_str();
  return driver->clCreateProgramWithSource(context, 1, &letters, nullptr, status);
}

/// Where Intel's runtime loops over a subgroup's threads, its optimiser loses values across some
/// subgroup barriers: all threads get the last one's.
cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices,
                     const char* options, void (*notify)(cl_program, void*), void* data) {
  size_t length = 0;
  driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, nullptr, &length);
  std::string source(length, '\0');
  driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, length, source.data(), nullptr);
  const bool at_risk = source.find(unvectorised().second) != source.npos &&
                       source.find("subgroup_barrier();") != source.npos;
  const std::string all = std::string(options) + (at_risk ? " -cl-opt-disable" : "");
  return driver->clBuildProgram(program, count, devices, all.c_str(), notify, data);
}

/// A driver of its own, as far as the disk cache can tell.
cl_int platform_info(cl_platform_id platform, cl_platform_info what, size_t room, void* place,
                     size_t* needed) {
  if (what != CL_PLATFORM_VERSION) {
    return driver->clGetPlatformInfo(platform, what, room, place, needed);
  }
  return answer(terminated("OpenCL 3.0 " + std::string(std::getenv("PRETEND"))), room, place,
                needed);
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void* place, size_t* needed) {
  if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(bytes_of<cl_layer_api_version>(CL_LAYER_API_VERSION_100), room, place, needed);
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* target, cl_uint* own_entries,
                   const cl_icd_dispatch** own) {
  static cl_icd_dispatch calls{};  // the loader forwards those that are null
  calls.clGetPlatformInfo = platform_info;
  calls.clGetDeviceInfo = device_info;
  calls.clCreateProgramWithSource = create_program;
  calls.clBuildProgram = build_program;
  driver = target;
  *own = &calls;
  *own_entries = std::min<cl_uint>(entries, sizeof calls / sizeof(void*));
  return CL_SUCCESS;
}
