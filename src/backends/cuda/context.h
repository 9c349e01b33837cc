#pragma once

#include <memory>

#include "backends/cuda/chip.h"

namespace anydnn::cuda {

/// A card's primary context, which other libraries in the process share, and our own stream in it.
struct Context {
  explicit Context(const Chip& chip);

  const Chip chip;
  const Driver& driver = chip.driver;
  ContextHandle handle = nullptr;
  Stream stream = nullptr;
};

/// Makes a context current on this thread, and afterwards puts back the one that the program had.
/// It never throws: if the context is broken, so are the calls that follow.
class Current {
 public:
  explicit Current(const Context& context)
      : driver_(context.driver), pushed_(driver_.push_context(context.handle) == kSuccess) {}
  Current(const Current&) = delete;
  ~Current() {
    ContextHandle ours = nullptr;
    if (pushed_) driver_.pop_context(&ours);
  }

 private:
  const Driver& driver_;
  const bool pushed_;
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
  /// Both must be timed, and finished.
  double seconds_since(const Event& start) const;

 private:
  const Driver* driver_;
  Owned<EventHandle> handle_;
};

}  // namespace anydnn::cuda
