#include "backends/cuda/context.h"

namespace anydnn::cuda {

Context::Context(const Chip& chip) : chip(chip) {
  driver.check(driver.retain_primary_context(&handle, chip.device), "open the card");
  const Current current(*this);
  driver.check(driver.create_stream(&stream, kNonBlockingStream), "create a stream");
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

}  // namespace anydnn::cuda
