#include "backends/cuda_hip/context.h"

namespace anydnn::cuda_hip {

Context::Context(const Chip& chip) : chip(chip) {
  const Current current(*this);
  driver.check(driver.create_stream(&stream, kNonBlockingStream), "create a stream");
  if (driver.begin_capture) {
    driver.check(driver.create_stream(&capture_stream, kNonBlockingStream), "create a stream");
  }
}

Event::Event(const Context& context, Timed timed)
    : driver_(&context.driver), handle_(nullptr, driver_->destroy_event) {
  EventHandle event = nullptr;
  driver_->check(driver_->create_event(&event, timed == Timed::Yes ? 0 : kEventWithoutTiming),
                 "create an event");
  handle_.reset(event);
  driver_->check(driver_->record_event(event, context.stream), "record an event");
}

void Event::wait() const {
  driver_->check(driver_->wait_for_event(handle_.get()), "finish the device's work");
}

double Event::seconds_since(const Event& start) const {
  float milliseconds = 0;
  driver_->check(driver_->elapsed_time(&milliseconds, start.handle_.get(), handle_.get()),
                 "read the device's clock");
  return 1e-3 * milliseconds;
}

}  // namespace anydnn::cuda_hip
