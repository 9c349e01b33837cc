#pragma once

#include <exception>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "graph/plan/plan.h"
#include "graph/tape/formulas.h"
#include "graph/tape/plan_run.h"
#include "graph/tape/tape.h"

namespace anydnn::graph {

/// A short step between two waits, such as a frame of inference, never fills the tape, so the
/// device would idle until the host has recorded all of it. Once such steps repeat, they run in
/// three parts.
class HeadStart {
 public:
  /// Whether to run what comes before a new record.
  bool is_due_before(const Routine& routine);
  void note_wait();

 private:
  int64_t nodes_ = 0;      // since the last wait
  int64_t records_ = 0;    // likewise
  int64_t last_step_ = 0;  // its nodes
  int64_t marks_[2] = {INT64_MAX,
                       INT64_MAX};  // the next cuts come at the first anchors after these
};

/// One device's tape and the plans that run it. Hold `mutex` around every call.
///
/// Work that fails is skipped, and its error is kept for raise_errors(). Work that only has to wait
/// *stalls* the stream, and stays at the front of the tape: after Ctrl-C, or if memory runs out
/// when part of a run or of an optimiser's step is already queued. Recording never throws either
/// one.
class Stream {
 public:
  /// Throws in the child of a fork that the device has not survived.
  static Stream& of(runtime::Device& device);

  void append(const Primitive& primitive, std::span<const Argument> outputs,
              std::span<const Argument> inputs);
  void append(const RoutinePtr& routine, std::span<const Use> uses,
              std::span<const uint64_t> scalars);
  /// Gives a storage memory at once, outside any plan.
  void allocate(Storage& storage);
  void assign(Storage& storage, runtime::Block block);
  bool is_stalled() const { return is_stalled_; }
  /// Goes on with what is due. This and the two flushes throw a stall's lack of memory, once, or a
  /// runtime::Pause where that is allowed.
  void resume();
  /// Starts all recorded work, unless it is stalled. It throws no more than recording does.
  void start();
  /// Starts all recorded work.
  void flush(bool precedes_download = false);
  /// The same, before the host waits for the device.
  void flush_to_wait(bool by_download = false);
  /// Throws the first error that work has met since the last call.
  void raise_errors();
  /// The same, but for bad indices, which take a wait to find.
  void raise_failure();

  std::mutex mutex;
  Formulas formulas{*this};

 private:
  struct CachedPlan {
    std::unique_ptr<Plan> plan;
    uint64_t last_use = 0;
  };

  explicit Stream(runtime::Device& device) : device_(device) {}

  void run_what_is_due();
  void run_while_full();
  void run(int count, bool precedes_download = false);
  /// For records that lack nothing.
  void start_run(int count, bool precedes_download);
  void queue_run(bool precedes_download);
  Plan& plan_for(const Capture& capture);
  runtime::Address fault_address();
  void clear_fault(runtime::Address fault);

  // In stream_failures.cpp.

  /// Why a record cannot run: it needs contents that were never computed. For one of several nodes,
  /// why some of them may not.
  std::exception_ptr missing_contents(int record) const;
  /// Whether it changes what a tensor already holds.
  bool is_update(int record) const;
  bool is_dropped_update(int record) const;
  int count_ready(int count) const;
  /// Drops the optimiser's step that the tape begins with, if any of it lacks contents.
  void judge_first_step();
  /// For records that failed with nothing begun.
  void recover(int count, std::exception_ptr reason, bool parts_may_run);
  /// For a run that has its memory, and could not be queued.
  void recover_run(const std::exception_ptr& reason);
  /// Takes the first record apart, so that the rest of it can run, or skips it if it is one node.
  void give_up_first(std::exception_ptr reason);
  void skip(int count, const std::exception_ptr& reason);
  /// Without `lack`, it is for Ctrl-C.
  void stall(const std::exception_ptr& lack = nullptr);
  void end_stall();

  runtime::Device& device_;
  Tape tape_;
  std::unordered_map<Digest, CachedPlan, Digest::Hash> plans_;
  uint64_t clock_ = 0;
  uint64_t bytes_allocated_early_ = 0;  // since the tape last ran
  HeadStart head_start_;
  runtime::Block fault_;
  bool may_have_fault_ = false;
  std::exception_ptr error_;
  uint64_t error_number_ = 1;   // of `error_`, or of the next one
  bool has_torn_step_ = false;  // since `error_`
  std::optional<PlanRun> run_;  // it outlasts a call only in a stall
  bool is_stalled_ = false;
  std::exception_ptr lack_;  // the stall's cause, until it is raised
  bool was_busy_at_fork_ = false;
};

}  // namespace anydnn::graph
