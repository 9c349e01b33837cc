// Operations without a kernel run on the CPU, and are counted.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

namespace anydnn_torch {

/// `reason` is null if there is no kernel at all.
void fall_back(const c10::OperatorHandle& op, torch::jit::Stack& stack, const char* reason);
void allow_fallback(bool allowed);
/// How many times each overload has run on the CPU.
std::map<std::string, int64_t> fallback_counts();

}  // namespace anydnn_torch
