#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "backends/cpu/cpu.h"
#include "backends/cpu/threads.h"
#include "core/fail.h"
#include "core/settings.h"

namespace anydnn::cpu {
namespace {

std::atomic<uint64_t> bytes_held = 0;

/// Whole pages, so that freeing gives them back to the system.
struct HostMemory : runtime::Memory {
  ~HostMemory() override {
    if (host) munmap(host, size);
    bytes_held -= size;
  }
};

class CpuDevice : public runtime::Device {
 public:
  CpuDevice() {
    const Settings& chosen = settings();
    const auto physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    budget_ = std::min(physical, chosen.memory_limit.value_or(physical));
    info_ = {.id = "cpu",
             .name = text("CPU, {} thread{}", thread_count(), thread_count() == 1 ? "" : "s"),
             .driver = "built in",
             .usable = true,
             .memory_bytes = budget_};
    capabilities_.largest_allocation = std::min(budget_, chosen.allocation_limit.value_or(budget_));
    capabilities_.unified_memory = true;
    capabilities_.fp64 = chosen.enabled(Feature::Fp64);
    capabilities_.compute_units = thread_count();
  }

  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    if (bytes > capabilities_.largest_allocation) return nullptr;
    auto memory = std::make_unique<HostMemory>();
    memory->size = bytes;
    if (bytes_held.fetch_add(bytes) + bytes > budget_) return nullptr;
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    memory->host = static_cast<std::byte*>(pages);
    return memory;
  }

  void upload(runtime::Address target, std::span<const std::byte> source) override {
    std::ranges::copy(source, target.host());
  }

  void download(runtime::Address source, std::span<std::byte> target) override {
    wait();
    std::copy_n(source.host(), target.size(), target.begin());
  }

  void wait() override { ++totals().host_syncs; }

 private:
  uint64_t budget_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Device> make_device() { return std::make_unique<CpuDevice>(); }

}  // namespace anydnn::cpu
