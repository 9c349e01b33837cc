// Kernels that are wrong on purpose, to show that Oclgrind would report ours.
#include <gtest/gtest.h>

#include "anydnn/device.h"
#include "ir/builder.h"
#include "runtime/gpu.h"

namespace anydnn {
namespace {

constexpr int kThreads = 8;

/// Each thread copies the word `distance` places on to its own, in a buffer with a word for each.
void copy_from(int distance) {
  ir::Builder b(kThreads);
  const ir::Value words = b.parameter(ir::Type::Pointer, {ir::Argument::Kind::Buffer, 0});
  b.store(words, b.thread_id(), 4, 4, b.load(words, b.thread_id() + distance, 4, 4) + 1);
  const ir::Kernel kernel = b.finish();

  runtime::Gpu& gpu = *Device().impl().gpu();
  std::string refusal;
  const runtime::CompiledKernel* compiled = gpu.compile({{&kernel}}, refusal)[0];
  ASSERT_TRUE(compiled) << refusal;
  const auto memory = gpu.allocate(4 * kThreads);
  const runtime::Address start{memory.get()};
  gpu.time(*gpu.record({{.kernel = compiled, .arguments = b.arguments()}}), {{&start, 1}});
}

TEST(Hazard, ReadsWhatAnotherThreadWritesAndPastTheEnd) { copy_from(1); }

}  // namespace
}  // namespace anydnn
