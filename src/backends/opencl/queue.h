#pragma once

#include <array>
#include <deque>

#include "backends/opencl/compiler.h"
#include "backends/opencl/memory.h"
#include "runtime/itinerary.h"
#include "runtime/upload_ring.h"
#include "runtime/waiting.h"

namespace anydnn::opencl {

/// An in-order command queue. A call that runs out of memory can be made again, and any other
/// failure of a command ends the device's use. No call blocks in the driver, where it could have no
/// time limit. Not safe from several threads.
class Queue final : runtime::UploadRing {
 public:
  Queue(const Chip& chip, cl_context context, cl_command_queue_properties properties,
        runtime::Health& health);

  /// Whether anything has been queued since the last finish().
  bool busy() const { return busy_; }

  void upload(cl_mem target, uint64_t offset, std::span<const std::byte> source);
  /// Goes through a page, so that a wait that gives up leaves the driver nothing of the caller's.
  void download(cl_mem source, uint64_t offset, std::span<std::byte> target);
  /// Writes to a buffer and waits. Returns an error instead of throwing it.
  cl_int touch(cl_mem buffer);
  /// Returns an event if `watched`.
  Owned<cl_event> launch(const runtime::Dispatch& dispatch, runtime::Piece piece,
                         const Operands& operands, bool watched);
  /// Keeps the host from running far ahead. Call it before each submission.
  void pace();
  /// Whether the latest pace() had to wait. Any thread may ask.
  bool is_behind() const { return is_behind_; }
  void note_submission(Owned<cl_event> end) { in_flight_.push_back(std::move(end)); }
  /// Sends what is queued to the device.
  void flush();
  /// `event` is that of the last command, if the caller has it.
  void finish(cl_event event = nullptr);

 private:
  struct Page {
    Owned<cl_mem> buffer;
    std::byte* host = nullptr;
    uint64_t last_use = 0;  // the submission that ends after its copies
  };

  std::byte* pin(int page) override;
  void leave(int page, bool is_full) override;
  bool is_copied(int page) override;
  void await_copies(int page) override;

  cl_command_queue handle() const { return queue_.get(); }
  Page make_page();
  Owned<cl_event> mark_end();
  void set_arguments(const Program& program, std::span<const ir::Argument> arguments,
                     uint32_t first_group, const Operands& operands);
  void set_buffer(const Program& program, cl_uint position, cl_mem buffer);
  cl_int state_of(cl_event event);
  /// Waits for a command that has been flushed, and gives its status.
  cl_int outcome_of(cl_event event);
  void wait_for(cl_event event);
  void retire_submissions(size_t kept);
  void check_or_break(cl_int status, std::string_view call);

  const runtime::DeviceClass device_class_;
  cl_context context_;
  runtime::Health& health_;
  Owned<cl_command_queue> queue_;
  std::array<Page, kPages> upload_pages_;
  Page download_page_;
  std::vector<std::byte> block_;  // of the latest launch
  Owned<cl_mem> long_block_;      // for blocks that are not passed by value
  uint64_t long_block_bytes_ = 0;
  std::deque<Owned<cl_event>> in_flight_;  // the ends of submissions
  uint64_t retired_ = 0;                   // the submissions before those
  bool busy_ = false;
  std::atomic<bool> is_behind_ = false;
};

}  // namespace anydnn::opencl
