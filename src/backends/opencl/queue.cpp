#include "backends/opencl/queue.h"

#include <cstring>

#include "core/fail.h"

namespace anydnn::opencl {
namespace {

constexpr size_t kMostInFlight = 16;

}  // namespace

Queue::Queue(const Chip& chip, cl_context context, cl_command_queue_properties properties,
             runtime::Health& health)
    : device_class_(chip.device_class),
      context_(context),
      health_(health),
      queue_(create("clCreateCommandQueue", api().CreateCommandQueue, context, chip.handle,
                    properties)) {}

void Queue::upload(cl_mem target, uint64_t offset, std::span<const std::byte> source) {
  health_.check();
  if (!busy_) rewind();
  while (!source.empty()) {
    const Staged staged = stage(source);
    const uint64_t bytes = staged.bytes.size();
    check_or_break(api().EnqueueWriteBuffer(handle(), target, CL_FALSE, offset, bytes,
                                            staged.bytes.data(), 0, nullptr, nullptr),
                   "clEnqueueWriteBuffer");
    busy_ = true;
    upload_pages_[staged.page].last_use = retired_ + in_flight_.size() + 1;
    offset += bytes;
    source = source.subspan(bytes);
  }
}

std::byte* Queue::pin(int page) {
  upload_pages_[page] = make_page();
  return upload_pages_[page].host;
}

void Queue::leave(int /*page*/, bool is_full) {
  if (!is_full) return;
  note_submission(mark_end());
  flush();
}

bool Queue::is_copied(int page) {
  const uint64_t submission = upload_pages_[page].last_use;
  if (submission <= retired_) return true;
  const uint64_t place = submission - retired_ - 1;
  return place < in_flight_.size() && state_of(in_flight_[place].get()) <= CL_COMPLETE;
}

void Queue::await_copies(int page) {
  const uint64_t submission = upload_pages_[page].last_use, noted = retired_ + in_flight_.size();
  submission > noted ? finish() : retire_submissions(noted - submission);
}

Queue::Page Queue::make_page() {
  // Drivers pin such a buffer, and recognise its mapping as the other end of a copy.
  Page page{create("clCreateBuffer", api().CreateBuffer, context_, CL_MEM_ALLOC_HOST_PTR,
                   kPageBytes, nullptr)};
  cl_int status = CL_SUCCESS;
  cl_event event = nullptr;
  page.host = static_cast<std::byte*>(
      api().EnqueueMapBuffer(handle(), page.buffer.get(), CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0,
                             kPageBytes, 0, nullptr, &event, &status));
  check(status, "clEnqueueMapBuffer");
  finish(Owned<cl_event>(event).get());
  return page;
}

void Queue::download(cl_mem source, uint64_t offset, std::span<std::byte> target) {
  health_.check();
  if (!download_page_.host) download_page_ = make_page();
  for (uint64_t done = 0; done < target.size(); done += kPageBytes) {
    const uint64_t bytes = std::min<uint64_t>(target.size() - done, kPageBytes);
    cl_event event = nullptr;
    check_or_break(api().EnqueueReadBuffer(handle(), source, CL_FALSE, offset + done, bytes,
                                           download_page_.host, 0, nullptr, &event),
                   "clEnqueueReadBuffer");
    finish(Owned<cl_event>(event).get());
    std::memcpy(target.data() + done, download_page_.host, bytes);
  }
}

cl_int Queue::touch(cl_mem buffer) {
  static constexpr char kZero = 0;
  cl_event event = nullptr;
  const cl_int status =
      api().EnqueueWriteBuffer(handle(), buffer, CL_FALSE, 0, 1, &kZero, 0, nullptr, &event);
  if (status != CL_SUCCESS) return status;
  const Owned<cl_event> written(event);
  const cl_int flushed = api().Flush(handle());
  return flushed == CL_SUCCESS ? outcome_of(event) : flushed;
}

Owned<cl_event> Queue::launch(const runtime::Dispatch& dispatch, runtime::Piece piece,
                              const Operands& operands, bool watched) {
  health_.check();
  const auto& program = *static_cast<const Program*>(dispatch.kernel);
  set_arguments(program, dispatch.arguments, piece.first_group, operands);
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
                          uint32_t first_group, const Operands& operands) {
  const ir::OpenclArguments& layout = program.arguments;
  block_.resize(layout.block_bytes);
  cl_uint position = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [kind, slot, literal] = arguments[i];
    uint64_t value = kind == ir::Argument::Kind::Scalar ? operands.scalars[slot] : literal;
    if (kind == ir::Argument::Kind::Buffer) {
      const auto& [buffer, offset] = operands.buffers[slot];
      value += offset;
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

void Queue::pace() {
  is_behind_ =
      in_flight_.size() > kMostInFlight && state_of(in_flight_.front().get()) > CL_COMPLETE;
  retire_submissions(kMostInFlight);
}

cl_int Queue::state_of(cl_event event) {
  cl_int state = CL_QUEUED;
  check_or_break(
      api().GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
      "clGetEventInfo");
  return state;
}

cl_int Queue::outcome_of(cl_event event) {
  cl_int state = CL_QUEUED;
  runtime::poll_until([&] { return (state = state_of(event)) <= CL_COMPLETE; },
                      runtime::Patience(health_), device_class_);
  // This returns at once. It is what makes the command's results visible.
  if (state == CL_COMPLETE) check_or_break(api().WaitForEvents(1, &event), "clWaitForEvents");
  return state;
}

void Queue::wait_for(cl_event event) {
  if (const cl_int status = outcome_of(event); status != CL_COMPLETE)
    health_.give_up(text("opencl: work failed on the device: {}", describe(status)));
}

// One at a time, so that the time limit is for each. Only its own event need tell that one failed.
void Queue::retire_submissions(size_t kept) {
  for (; in_flight_.size() > kept; in_flight_.pop_front(), ++retired_)
    wait_for(in_flight_.front().get());
}

Owned<cl_event> Queue::mark_end() {
  cl_event event = nullptr;
  check_or_break(api().EnqueueMarkerWithWaitList(handle(), 0, nullptr, &event),
                 "clEnqueueMarkerWithWaitList");
  return Owned<cl_event>(event);
}

void Queue::finish(cl_event event) {
  health_.check();
  const Owned<cl_event> marker = event ? nullptr : mark_end();
  busy_ = true;
  flush();
  retire_submissions(0);
  wait_for(event ? event : marker.get());
  ++retired_;
  busy_ = false;
}

void Queue::check_or_break(cl_int status, std::string_view call) {
  try {
    check(status, call);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    health_.give_up(error.what());
  }
}

}  // namespace anydnn::opencl
