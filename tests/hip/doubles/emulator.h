#pragma once

#include <span>

#include "machine.h"

namespace doubles {

/// Runs a launch to its end, one workgroup after the other. One launch may run at a time.
/// Returns the rule that the kernel broke, or null.
const char* run_grid(const CodeObject& code, unsigned groups, unsigned wave, void** parameters);

/// One WMMA or MFMA instruction, on the registers of a whole wave. Returns as run_grid() does.
const char* multiply_add(std::span<Registers* const> wave);

/// How many of those have run.
extern long matrix_instructions;

}  // namespace doubles
