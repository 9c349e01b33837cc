// Reads figures off AMD's machine code.
#pragma once

#include <string_view>

#include "targets/target.h"

namespace anydnn::targets {

/// Sets the counts of instructions. `listing` has an instruction on each line that starts with a
/// tab, and a label, with a colon, on each other line. A branch names a label.
///
/// The loop is counted whole, with any loops inside it and wherever its blocks lie. So for a matmul
/// it includes the loads, staging and barriers of each step along the depth.
void count_instructions(std::string_view listing, Figures& figures);

}  // namespace anydnn::targets
