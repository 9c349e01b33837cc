#pragma once

#include <memory>

#include "backends/cuda_hip/chip.h"
#include "runtime/waiting.h"

namespace anydnn::cuda_hip {

/// An open card, which other libraries in the process may share, and our own streams on it.
struct Context {
  explicit Context(const Chip& chip);

  /// Waits until `query` no longer gives kNotReady.
  void await(const std::function<Status()>& query) const;
  void await_stream() const;

  const Chip chip;
  const Driver& driver = chip.driver;
  const CardSwitch card = driver.open_card(chip.device);
  Stream stream = nullptr;
  /// Runs nothing. Captures need a stream for which no other thread waits.
  Stream capture_stream = nullptr;
  mutable runtime::Health health{chip.info.id};
  /// In submissions. A wait sees only whole runs end, so its time limit grows with them.
  mutable std::atomic<size_t> longest_run = 1;
};

/// Makes a card current on this thread, and afterwards puts back the one that the program had.
/// It never throws: if the card is broken, so are the calls that follow.
class Current {
 public:
  explicit Current(const Context& context) : card_(context.card), entered_(card_.enter()) {}
  Current(const Current&) = delete;
  ~Current() {
    if (entered_) card_.leave(*entered_);
  }

 private:
  const CardSwitch& card_;
  const std::optional<int> entered_;
};

/// Owns one of the driver's objects.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

/// Marks the end of all that is now in the stream.
class Event {
 public:
  enum class Timed : bool { No, Yes };

  explicit Event(const Context& context, Timed timed = Timed::No);

  void wait() const;
  /// A failure is left for the next wait to find.
  bool has_finished() const;
  /// Both must be timed, and finished.
  double seconds_since(const Event& start) const;

 private:
  const Context* context_;
  Owned<EventHandle> handle_;
};

}  // namespace anydnn::cuda_hip
