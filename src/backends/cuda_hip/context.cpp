#include "backends/cuda_hip/context.h"

namespace anydnn::cuda_hip {

Context::Context(const Chip& chip) : chip(chip) {
  const Current current(*this);
  driver.check(driver.create_stream(&stream, kNonBlockingStream), "create a stream");
  if (driver.begin_capture) {
    driver.check(driver.create_stream(&capture_stream, kNonBlockingStream), "create a stream");
  }
}

void Context::await(const std::function<Status()>& query) const {
  Status status = kNotReady;
  runtime::poll_until([&] { return (status = query()) != kNotReady; },
                      runtime::Patience(health, longest_run), chip.device_class);
  try {
    driver.check(status, "finish the device's work");
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    health.give_up(error.what());
  }
}

void Context::await_stream() const {
  await([&] { return driver.query_stream(stream); });
}

Event::Event(const Context& context, Timed timed)
    : context_(&context), handle_(nullptr, context.driver.destroy_event) {
  const Driver& driver = context.driver;
  EventHandle event = nullptr;
  driver.check(driver.create_event(&event, timed == Timed::Yes ? 0 : kEventWithoutTiming),
               "create an event");
  handle_.reset(event);
  driver.check(driver.record_event(event, context.stream), "record an event");
}

void Event::wait() const {
  context_->await([&] { return context_->driver.query_event(handle_.get()); });
}

bool Event::has_finished() const { return context_->driver.query_event(handle_.get()) == kSuccess; }

double Event::seconds_since(const Event& start) const {
  const Driver& driver = context_->driver;
  float milliseconds = 0;
  driver.check(driver.elapsed_time(&milliseconds, start.handle_.get(), handle_.get()),
               "read the device's clock");
  return 1e-3 * milliseconds;
}

}  // namespace anydnn::cuda_hip
