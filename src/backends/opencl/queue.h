#pragma once

#include <array>
#include <deque>
#include <exception>

#include "backends/opencl/compiler.h"
#include "runtime/itinerary.h"

namespace anydnn::opencl {

struct Buffer : runtime::Memory {
  Owned<cl_mem> handle;
  uint64_t serial = 0;  // unlike a handle, never used again
};

/// An in-order command queue. Once a command has failed, every later one throws the same error.
/// Not safe from several threads.
class Queue {
 public:
  static constexpr uint64_t kPageBytes = 8 << 20;
  static constexpr int kUploadPages = 8;

  Queue(const Chip& chip, cl_context context, cl_command_queue_properties properties);

  cl_command_queue handle() const { return queue_.get(); }
  /// Whether anything has been queued since the last wait.
  bool busy() const { return busy_; }

  /// Goes through a ring of pinned pages, and so need not wait.
  void upload(cl_mem target, uint64_t offset, std::span<const std::byte> source);
  void download(cl_mem source, uint64_t offset, std::span<std::byte> target);
  /// Returns an event if `watched`.
  Owned<cl_event> launch(const runtime::Dispatch& dispatch, runtime::Piece piece,
                         const runtime::Bindings& bindings, bool watched);
  /// Sends what is queued to the device.
  void flush();
  /// Keeps the host from running far ahead: `end` is that of the latest submission.
  void pace(Owned<cl_event> end);
  void wait_for(cl_event event);
  void finish();

 private:
  struct Page {
    Owned<cl_mem> buffer;
    std::byte* host = nullptr;
    Owned<cl_event> last_use;
  };

  Page& page_with_room();
  void set_arguments(const Program& program, std::span<const ir::Argument> arguments,
                     uint32_t first_group, const runtime::Bindings& bindings);
  void set_buffer(const Program& program, cl_uint position, cl_mem buffer);
  void check_intact() const;
  void check_or_break(cl_int status, std::string_view call);

  cl_context context_;
  Owned<cl_command_queue> queue_;
  std::array<Page, kUploadPages> pages_;
  int page_ = 0;
  uint64_t page_offset_ = 0;
  std::vector<std::byte> block_;  // of the latest launch
  Owned<cl_mem> long_block_;      // for blocks that are not passed by value
  uint64_t long_block_bytes_ = 0;
  std::deque<Owned<cl_event>> in_flight_;
  bool busy_ = false;
  std::exception_ptr failure_;
};

}  // namespace anydnn::opencl
