#include "backends/vulkan/compiler.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "backends/vulkan/spirv.h"
#include "backends/vulkan/vulkan.h"
#include "core/fail.h"
#include "runtime/disk_cache.h"

namespace anydnn::vulkan {
namespace {

constexpr std::string_view kCacheKind = "vulkan";

std::atomic<int> compiles_to_fail = 0;

bool take_injected_failure() {
  int left = compiles_to_fail;
  while (left > 0 && !compiles_to_fail.compare_exchange_weak(left, left - 1)) {
  }
  return left > 0;
}

/// What the disk cache keeps of a kernel.
struct Binaries {
  std::vector<uint32_t> spirv;
  std::string driver_cache;
};

std::string serialise(const Binaries& binaries) {
  uint64_t length = binaries.spirv.size() * sizeof(uint32_t);
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.append(reinterpret_cast<const char*>(binaries.spirv.data()), length);
  return bytes + binaries.driver_cache;
}

std::optional<Binaries> read_binaries(Digest key) {
  std::optional<std::string> bytes = runtime::read_cache(kCacheKind, key);
  uint64_t length = 0;
  if (!bytes || bytes->size() < sizeof length) return std::nullopt;
  std::memcpy(&length, bytes->data(), sizeof length);
  if (length > bytes->size() - sizeof length || length % sizeof(uint32_t) != 0) return std::nullopt;
  Binaries binaries{std::vector<uint32_t>(length / sizeof(uint32_t)),
                    bytes->substr(sizeof length + length)};
  std::memcpy(binaries.spirv.data(), bytes->data() + sizeof length, length);
  return binaries;
}

/// Past these limits, a driver's behaviour is undefined.
void check_limits(const ir::Kernel& kernel, const Capabilities& can) {
  auto at_most = [](int64_t needed, int64_t limit, const char* what) {
    if (needed <= limit) return;
    fail(ErrorKind::Unsupported, "a kernel needs {} {}, and the device has {}", needed, what,
         limit);
  };
  at_most(kernel.threads, can.workgroup_size, "threads per workgroup");
  at_most(kernel.shared_bytes(), can.shared_bytes, "bytes of shared memory");
  at_most(std::ssize(kernel.parameters), kArgumentBytes / sizeof(uint64_t), "parameters");
  int width = kernel.subgroup_size;
  ensure(width == 0 || (width == can.subgroup_size && kernel.threads % width == 0),
         "a kernel has {} threads in subgroups of {}, and the device's are {} wide", kernel.threads,
         width, can.subgroup_size);
}

/// The driver's objects that are needed only while it makes a pipeline.
class Workbench {
 public:
  explicit Workbench(const Context& context) : context_(context) {}
  Workbench(const Workbench&) = delete;
  ~Workbench() {
    context_.vk.DestroyShaderModule(context_.device, module_, nullptr);
    context_.vk.DestroyPipelineCache(context_.device, cache_, nullptr);
  }

  VkPipeline create_pipeline(const Binaries& binaries, uint32_t subgroup_size) {
    const DeviceCalls& vk = context_.vk;
    VkShaderModuleCreateInfo module{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                    .codeSize = binaries.spirv.size() * sizeof(uint32_t),
                                    .pCode = binaries.spirv.data()};
    check(vk.CreateShaderModule(context_.device, &module, nullptr, &module_),
          "vkCreateShaderModule");
    VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                    .initialDataSize = binaries.driver_cache.size(),
                                    .pInitialData = binaries.driver_cache.data()};
    check(vk.CreatePipelineCache(context_.device, &cache, nullptr, &cache_),
          "vkCreatePipelineCache");

    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = subgroup_size};
    VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module_,
                  .pName = "main"},
        .layout = context_.pipeline_layout};
    if (subgroup_size > 0) {
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
      if (context_.chip.pins_subgroups) chain(info.stage, width);
    }
    VkPipeline pipeline = VK_NULL_HANDLE;
    check(vk.CreateComputePipelines(context_.device, cache_, 1, &info, nullptr, &pipeline),
          "vkCreateComputePipelines");
    if (!pipeline) fail(ErrorKind::Device, "vulkan: the driver made no pipeline for a kernel");
    return pipeline;
  }

  /// Empty if the driver gives none.
  std::string driver_cache() const {
    size_t size = 0;
    if (context_.vk.GetPipelineCacheData(context_.device, cache_, &size, nullptr) != VK_SUCCESS)
      return {};
    std::string bytes(size, '\0');
    VkResult result =
        context_.vk.GetPipelineCacheData(context_.device, cache_, &size, bytes.data());
    bytes.resize(result == VK_SUCCESS ? size : 0);
    return bytes;
  }

 private:
  const Context& context_;
  VkShaderModule module_ = VK_NULL_HANDLE;
  VkPipelineCache cache_ = VK_NULL_HANDLE;
};

struct Job {
  const ir::Kernel* kernel = nullptr;
  VkPipeline pipeline = VK_NULL_HANDLE;
  std::string error;
};

}  // namespace

VkPipeline Compiler::build(const ir::Kernel& kernel) const {
  check_limits(kernel, context_.chip.capabilities);
  std::string source = ir::print_glsl(kernel, context_.chip.glsl);
  log(LogLevel::Debug, text("kernel {:016x}:\n{}", kernel.digest.low, source));
  Digest key = digest_of(text("{}\n{}\n{}\n{}", context_.chip.identity, spirv_compiler(),
                              kernel.subgroup_size, source));
  Workbench bench(context_);
  if (auto cached = read_binaries(key)) return bench.create_pipeline(*cached, kernel.subgroup_size);

  Binaries binaries{to_spirv(source)};
  VkPipeline pipeline = bench.create_pipeline(binaries, kernel.subgroup_size);
  binaries.driver_cache = bench.driver_cache();
  runtime::write_cache(kCacheKind, key, serialise(binaries));
  ++totals_.kernels_compiled;
  return pipeline;
}

std::vector<const runtime::CompiledKernel*> Compiler::compile(
    std::span<const ir::Kernel* const> kernels, std::string& error) {
  std::lock_guard lock(mutex_);
  std::vector<Job> jobs;
  for (const ir::Kernel* kernel : kernels) {
    auto same = [&](const Job& job) { return job.kernel->digest == kernel->digest; };
    if (!pipelines_.contains(kernel->digest) && std::ranges::none_of(jobs, same))
      jobs.push_back({kernel});
  }
  // The longest go first, so that no thread is left with one at the end.
  std::ranges::sort(jobs, std::greater<>(), [](const Job& job) { return job.kernel->body.size(); });

  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      try {
        jobs[i].pipeline = build(*jobs[i].kernel);
      } catch (const std::exception& failure) {
        jobs[i].error = failure.what();
      }
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < jobs.size() &&
         helpers.size() + 1 < std::thread::hardware_concurrency()) {
    helpers.push_back(std::async(work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.wait();

  for (const Job& job : jobs) {
    if (job.pipeline) {
      Pipeline& pipeline = pipelines_[job.kernel->digest];
      pipeline.handle = job.pipeline;
      pipeline.parameters = job.kernel->parameters.size();
    } else {
      error = job.error;
      log(LogLevel::Warning, error);
    }
  }
  std::vector<const runtime::CompiledKernel*> compiled;
  for (const ir::Kernel* kernel : kernels) {
    auto found = pipelines_.find(kernel->digest);
    bool refused = take_injected_failure();
    if (refused) error = "vulkan: a test had the compiler refuse this kernel";
    compiled.push_back(refused || found == pipelines_.end() ? nullptr : &found->second);
  }
  return compiled;
}

void testing::fail_next_compiles(int count) { compiles_to_fail = count; }

}  // namespace anydnn::vulkan
