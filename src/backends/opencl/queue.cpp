#include "backends/opencl/queue.h"

#include <cstring>

#include "core/integers.h"

namespace anydnn::opencl {
namespace {

constexpr size_t kMostInFlight = 16;

}  // namespace

Queue::Queue(const Chip& chip, cl_context context, cl_command_queue_properties properties)
    : context_(context),
      queue_(create("clCreateCommandQueue", api().CreateCommandQueue, context, chip.handle,
                    properties)) {}

void Queue::upload(cl_mem target, uint64_t offset, std::span<const std::byte> source) {
  check_intact();
  while (!source.empty()) {
    Page& page = page_with_room();
    const uint64_t bytes = std::min<uint64_t>(source.size(), kPageBytes - page_offset_);
    std::byte* staged = page.host + page_offset_;
    std::memcpy(staged, source.data(), bytes);
    cl_event event = nullptr;
    check_or_break(api().EnqueueWriteBuffer(handle(), target, CL_FALSE, offset, bytes, staged, 0,
                                            nullptr, &event),
                   "clEnqueueWriteBuffer");
    busy_ = true;
    page.last_use.reset(event);
    page_offset_ += round_up(static_cast<int64_t>(bytes), runtime::kBlockAlignment);
    offset += bytes;
    source = source.subspan(bytes);
  }
}

Queue::Page& Queue::page_with_room() {
  if (page_offset_ == kPageBytes) {
    flush();  // the device copies one page while the next fills
    page_ = (page_ + 1) % kUploadPages;
    page_offset_ = 0;
  }
  Page& page = pages_[page_];
  if (!page.host) {
    // Drivers pin such a buffer, and recognise its mapping as the source of a write.
    page.buffer = create("clCreateBuffer", api().CreateBuffer, context_, CL_MEM_ALLOC_HOST_PTR,
                         kPageBytes, nullptr);
    cl_int status = CL_SUCCESS;
    page.host = static_cast<std::byte*>(
        api().EnqueueMapBuffer(handle(), page.buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               kPageBytes, 0, nullptr, nullptr, &status));
    check(status, "clEnqueueMapBuffer");
  }
  if (page_offset_ == 0 && page.last_use) wait_for(page.last_use.get());
  return page;
}

void Queue::download(cl_mem source, uint64_t offset, std::span<std::byte> target) {
  check_intact();
  check_or_break(api().EnqueueReadBuffer(handle(), source, CL_TRUE, offset, target.size(),
                                         target.data(), 0, nullptr, nullptr),
                 "clEnqueueReadBuffer");
  finish();
}

Owned<cl_event> Queue::launch(const runtime::Dispatch& dispatch, runtime::Piece piece,
                              const runtime::Bindings& bindings, bool watched) {
  check_intact();
  const auto& program = *static_cast<const Program*>(dispatch.kernel);
  set_arguments(program, dispatch.arguments, piece.first_group, bindings);
  const size_t all_threads = program.threads * piece.groups;
  cl_event event = nullptr;
  check_or_break(
      api().EnqueueNDRangeKernel(handle(), program.handle.get(), 1, nullptr, &all_threads,
                                 &program.threads, 0, nullptr, watched ? &event : nullptr),
      "clEnqueueNDRangeKernel");
  busy_ = true;
  return Owned<cl_event>(event);
}

// Tensors share a few large buffers, so most launches need only the one call that sets the block.
void Queue::set_arguments(const Program& program, std::span<const ir::Argument> arguments,
                          uint32_t first_group, const runtime::Bindings& bindings) {
  const ir::OpenclArguments& layout = program.arguments;
  block_.resize(layout.block_bytes);
  cl_uint position = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [kind, slot, literal] = arguments[i];
    uint64_t value = kind == ir::Argument::Kind::Scalar ? bindings.scalars[slot] : literal;
    if (kind == ir::Argument::Kind::Buffer) {
      const auto* buffer = static_cast<const Buffer*>(bindings.buffers[slot].memory);
      value += bindings.buffers[slot].offset;
      if (uint64_t serial = buffer ? buffer->serial : 0; program.bound[position] != serial) {
        set_buffer(program, position, buffer ? buffer->handle.get() : nullptr);
        program.bound[position] = serial;
      }
      ++position;
    }
    std::memcpy(&block_[layout.fields[i].offset], &value, layout.fields[i].bytes);
  }
  std::memcpy(&block_[layout.first_group_offset], &first_group, sizeof first_group);

  if (!layout.block_in_buffer) {
    return check(api().SetKernelArg(program.handle.get(), position, block_.size(), block_.data()),
                 "clSetKernelArg");
  }
  if (long_block_bytes_ < block_.size()) {
    long_block_ = create("clCreateBuffer", api().CreateBuffer, context_, CL_MEM_READ_ONLY,
                         block_.size(), nullptr);
    long_block_bytes_ = block_.size();
  }
  upload(long_block_.get(), 0, block_);
  set_buffer(program, position, long_block_.get());
}

void Queue::set_buffer(const Program& program, cl_uint position, cl_mem buffer) {
  check(api().SetKernelArg(program.handle.get(), position, sizeof(cl_mem),
                           static_cast<void*>(&buffer)),
        "clSetKernelArg");
}

void Queue::flush() { check_or_break(api().Flush(handle()), "clFlush"); }

void Queue::pace(Owned<cl_event> end) {
  in_flight_.push_back(std::move(end));
  if (in_flight_.size() <= kMostInFlight) return;
  wait_for(in_flight_.front().get());
  in_flight_.pop_front();
}

void Queue::wait_for(cl_event event) {
  check_or_break(api().WaitForEvents(1, &event), "clWaitForEvents");
}

void Queue::finish() {
  check_intact();
  check_or_break(api().Finish(handle()), "clFinish");
  // Only its event need tell that a command failed.
  for (; !in_flight_.empty(); in_flight_.pop_front()) wait_for(in_flight_.front().get());
  busy_ = false;
}

void Queue::check_intact() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Queue::check_or_break(cl_int status, std::string_view call) {
  try {
    check(status, call);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    throw;
  }
}

}  // namespace anydnn::opencl
