#include "runtime/short_copy.h"

#include <algorithm>

#include "core/integers.h"
#include "ir/builder.h"

namespace anydnn::runtime {
namespace {

constexpr int kWordBytes = 16;
constexpr int kMostThreads = 256;

}  // namespace

std::optional<Dispatch> ShortCopy::compile(Gpu& gpu) {
  using Kind = ir::Argument::Kind;
  const int threads = std::min(gpu.capabilities().workgroup_size, kMostThreads);
  ir::Builder b(threads);
  const ir::Value source = b.parameter(ir::Type::Pointer, {Kind::Buffer, 0});
  const ir::Value target = b.parameter(ir::Type::Pointer, {Kind::Buffer, 1});
  const ir::Value words = b.parameter(ir::Type::U32, {Kind::Scalar, 0});
  const ir::Value word = b.group_id() * threads + b.thread_id();
  b.when(word < words, [&] {
    b.store(target, word, kWordBytes, kWordBytes, b.load(source, word, kWordBytes, kWordBytes));
  });
  Dispatch dispatch{.name = "copy",
                    .groups = static_cast<uint32_t>(ceil_div(kMostBytes / kWordBytes, threads)),
                    .arguments = b.arguments()};
  const ir::Kernel kernel = b.finish();
  std::string refusal;
  dispatch.kernel = gpu.compile(std::array{&kernel}, refusal)[0];
  return dispatch.kernel ? std::optional(dispatch) : std::nullopt;
}

std::optional<ShortCopy> ShortCopy::fetch(Address source, uint64_t bytes, Memory& page) {
  ShortCopy copy;
  copy.skipped_ = source.offset % kWordBytes;
  copy.words_ = ceil_div(static_cast<int64_t>(copy.skipped_ + bytes), kWordBytes);
  const uint64_t start = source.offset - copy.skipped_, length = copy.words_ * kWordBytes;
  if (length > kMostBytes || start + length > source.memory->size) return std::nullopt;
  copy.buffers_ = {Address{source.memory, start}, Address{&page}};
  return copy;
}

}  // namespace anydnn::runtime
