#pragma once

#include <functional>
#include <future>

namespace anydnn::libraries {

/// Runs jobs in order on a thread of their own, so that the built-in kernels are tuned while a
/// library loads or compiles. At exit the running job is awaited, and the others never start. A
/// process forked after the first job skips its own.
std::future<void> in_background(std::function<void()> job);

/// Call it after opening a library. An exit from any thread then awaits the running job before it
/// destroys that library's static objects.
void await_jobs_at_exit();

}  // namespace anydnn::libraries
