// Cards, memory, streams, events and modules.
#include "runtime.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <memory>
#include <sstream>
#include <utility>

#include "chips.h"
#include "emulator.h"

using namespace doubles;

struct ihipEvent_t {
  int card;
  bool timed;
  hipStream_t stream = nullptr;  // once it is recorded
  uint64_t position = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct ihipModule_t {
  int card;
  void* library;
};

namespace {

constexpr int kPinned = -1;

struct Allocation {
  size_t bytes;
  int card;  // or kPinned
};
auto& allocations = *new std::map<const char*, Allocation, std::greater<>>;
thread_local hipError_t last_error = hipSuccess;
long launches = 0;

bool holds(int card, const void* address, size_t bytes) {
  const char* begin = static_cast<const char*>(address);
  const auto found = allocations.lower_bound(begin);
  return found != allocations.end() && found->second.card == card &&
         begin + bytes <= found->first + found->second.bytes;
}

hipError_t allocate(void** result, size_t bytes, int card) {
  size_t used = 0;
  for (const auto& [address, each] : allocations) used += each.card == card ? each.bytes : 0;
  if (used + bytes > kCardBytes) return last_error = hipErrorOutOfMemory;
  *result = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  allocations[static_cast<char*>(*result)] = {bytes, card};
  return hipSuccess;
}

bool is_running(hipStream_t stream) { return is_live(stream) && !stream->capturing; }

/// Work is done once the host has been told that it is not.
hipError_t ask_about(hipStream_t stream, uint64_t position) {
  if (stream->finished >= position) return hipSuccess;
  stream->finish(position);
  return last_error = hipErrorNotReady;
}

/// Lets a test see that the paths that it is about have been taken.
[[gnu::destructor]] void report() {
  if (variable("DOUBLES_REPORT").empty()) return;
  std::fprintf(stderr, "the doubles ran %ld kernels, %ld graphs and %ld matrix instructions\n",
               launches, graph_launches, matrix_instructions);
}

}  // namespace

const std::vector<std::string>& doubles::cards() {
  static const auto& all = *[] {
    auto* targets = new std::vector<std::string>;
    std::istringstream list(variable("DOUBLES_CARDS"));
    for (std::string target; std::getline(list, target, ',');) targets->push_back(target);
    return targets;
  }();
  return all;
}

int& doubles::current_card() {
  static thread_local int card = 0;
  return card;
}

std::recursive_mutex& doubles::big_lock() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

void ihipStream_t::enqueue(std::function<void()> work) {
  LOCKED;
  if (capturing) return add_captured(capturing, std::move(work));
  pending.push_back(std::move(work));
  ++queued;
}

bool ihipStream_t::reaches(const void* address, size_t bytes) const {
  LOCKED;
  return holds(card, address, bytes);
}

bool ihipStream_t::is_on_current_card() const { return card == current_card(); }

void ihipStream_t::finish(uint64_t until) {
  for (; !pending.empty() && finished < until; ++finished) {
    pending.front()();
    pending.pop_front();
  }
}

hipError_t doubles::prepare_launch(const hipKernelNodeParams& launch, std::function<void()>& work) {
  auto* function = static_cast<hipFunction_t>(launch.func);
  EXPECT(is_live(function) && function->card == current_card());
  const CodeObject& code = function->code;
  const dim3 grid = launch.gridDim, block = launch.blockDim;
  EXPECT(grid.x > 0 && grid.y == 1 && grid.z == 1);
  EXPECT(block.x == code.threads && block.y == 1 && block.z == 1);
  EXPECT(uint64_t{grid.x} * block.x <= UINT32_MAX);
  EXPECT(launch.sharedMemBytes + (code.shared_end - code.shared_begin) <= kSharedBytes);
  EXPECT(launch.kernelParams && !launch.extra);
  std::vector<uint64_t> values(code.parameters);
  for (int i = 0; i < code.parameters; ++i) {
    std::memcpy(&values[i], launch.kernelParams[i], code.parameter_bytes[i]);
    const void* address = std::bit_cast<void*>(values[i]);
    EXPECT(!code.is_pointer[i] || !address || holds(function->card, address, 0) ||
           holds(kPinned, address, 0));
  }
  work = [=]() mutable {
    std::vector<void*> parameters;
    parameters.reserve(values.size());
    for (uint64_t& value : values) parameters.push_back(&value);
    const unsigned wave = chip_for(code.target)->wave;
    if (const char* broken = run_grid(code, grid.x, wave, parameters.data()))
      complain("a kernel", broken);
    ++launches;
  };
  return hipSuccess;
}

const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "invalid argument";
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(cards().size());
  return *count == 0 ? hipErrorNoDevice : hipSuccess;
}

hipError_t hipGetDevice(int* card) {
  *card = current_card();
  return hipSuccess;
}

hipError_t hipSetDevice(int card) {
  EXPECT(is_card(card));
  current_card() = card;
  return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t card) {
  EXPECT(is_card(card));
  *bytes = kCardBytes;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int card) {
  const std::map<hipDeviceAttribute_t, int> known = {
      {hipDeviceAttributeIntegrated, 0},
      {hipDeviceAttributeMultiprocessorCount, 2},
      {hipDeviceAttributeMaxSharedMemoryPerBlock, kSharedBytes},
      {hipDeviceAttributePciDomainID, 1},
      {hipDeviceAttributePciBusId, 0xc3 + card},
      {hipDeviceAttributePciDeviceId, 2},
  };
  EXPECT(is_card(card) && known.contains(attribute));
  *value = known.at(attribute);
  return hipSuccess;
}

hipError_t hipMalloc(void** address, size_t bytes) {
  LOCKED;
  EXPECT(address && bytes > 0);
  return allocate(address, bytes, current_card());
}

hipError_t hipHostMalloc(void** address, size_t bytes, unsigned flags) {
  LOCKED;
  EXPECT(address && bytes > 0 && flags == hipHostMallocDefault);
  return allocate(address, bytes, kPinned);
}

hipError_t hipFree(void* address) {
  LOCKED;
  const auto found = allocations.find(static_cast<char*>(address));
  EXPECT(found != allocations.end() && found->second.card != kPinned);
  for (hipStream_t stream : live<hipStream_t>()) stream->finish();
  munmap(address, found->second.bytes);
  allocations.erase(found);
  return hipSuccess;
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void* from, size_t bytes, hipStream_t stream) {
  LOCKED;
  EXPECT(is_running(stream) && stream->reaches(to, bytes) && from);
  stream->enqueue([=] { std::memcpy(to, from, bytes); });
  if (!holds(kPinned, from, bytes)) stream->finish();
  return hipSuccess;
}

hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  LOCKED;
  EXPECT(is_running(stream) && stream->reaches(from, bytes) && to);
  stream->enqueue([=] { std::memcpy(to, from, bytes); });
  return hipSuccess;
}

hipError_t hipMemsetAsync(void* address, int byte, size_t bytes, hipStream_t stream) {
  LOCKED;
  EXPECT(is_running(stream) && stream->reaches(address, bytes));
  stream->enqueue([=] { std::memset(address, byte, bytes); });
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  LOCKED;
  EXPECT(stream && flags == hipStreamNonBlocking);
  return hand_out(stream, new ihipStream_t(current_card()));
}

hipError_t hipStreamQuery(hipStream_t stream) {
  LOCKED;
  EXPECT(is_running(stream));
  return ask_about(stream, stream->queued);
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  LOCKED;
  EXPECT(event && (flags == hipEventDefault || flags == hipEventDisableTiming));
  return hand_out(event, new ihipEvent_t{current_card(), flags == hipEventDefault});
}

hipError_t hipEventDestroy(hipEvent_t event) {
  LOCKED;
  EXPECT(is_live(event));
  return destroy(event);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  LOCKED;
  EXPECT(is_live(event) && is_running(stream) && event->card == stream->card);
  event->time = std::make_shared<std::chrono::steady_clock::time_point>();
  stream->enqueue([time = event->time] { *time = std::chrono::steady_clock::now(); });
  event->stream = stream;
  event->position = stream->queued;
  return hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t event) {
  LOCKED;
  EXPECT(is_live(event) && event->stream);
  return ask_about(event->stream, event->position);
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  LOCKED;
  for (hipEvent_t event : {start, stop}) {
    EXPECT(is_live(event) && event->timed && event->stream);
    EXPECT(event->stream->finished >= event->position);
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*stop->time - *start->time).count();
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  LOCKED;
  const auto* header = static_cast<const Elf64_Ehdr*>(image);
  EXPECT(module && header && std::memcmp(header->e_ident, ELFMAG, SELFMAG) == 0);
  const size_t bytes = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  char path[] = P_tmpdir "/hip-double-XXXXXX";
  const int file = mkstemp(path);
  const bool written = write(file, image, bytes) == bytes;
  close(file);
  void* library = written ? dlopen(path, RTLD_NOW) : nullptr;
  unlink(path);
  if (!library) complain(__func__, dlerror());
  return library ? hand_out(module, new ihipModule_t{current_card(), library})
                 : hipErrorInvalidImage;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  LOCKED;
  EXPECT(function && is_live(module) && name);
  auto* describe = reinterpret_cast<CodeObject (*)()>(
      dlsym(module->library, ("describe_" + std::string(name)).c_str()));
  EXPECT(describe && describe().target == cards()[module->card]);
  return hand_out(function, new ihipModuleSymbol_t{module->card, describe()});
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  LOCKED;
  EXPECT(is_live(stream) && stream->is_on_current_card());
  std::function<void()> work;
  const hipError_t status = prepare_launch({.blockDim = {block_x, block_y, block_z},
                                            .extra = extra,
                                            .func = function,
                                            .gridDim = {grid_x, grid_y, grid_z},
                                            .kernelParams = parameters,
                                            .sharedMemBytes = shared_bytes},
                                           work);
  if (status == hipSuccess) stream->enqueue(std::move(work));
  return status;
}
