#pragma once

#include <exception>
#include <new>

#include "anydnn/error.h"
#include "runtime/device.h"

namespace anydnn::runtime {

/// On the device or on the host. Unlike other failures, it may be over by the next try.
inline bool is_lack_of_memory(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.kind() == ErrorKind::OutOfMemory;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

/// A driver's own needs compete with the memory that the pool holds idle.
template <typename Attempt>
void with_all_memory(Device& device, const Attempt& attempt) {
  try {
    return attempt();
  } catch (...) {
    if (!device.gpu() || !is_lack_of_memory(std::current_exception())) throw;
  }
  device.pool().trim();
  attempt();
}

}  // namespace anydnn::runtime
