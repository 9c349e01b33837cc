// The last steps of building a program.
#pragma once

#include "core/task.h"

namespace anydnn {

/// Removes the steps that no store needs, but for reductions.
void drop_unused_steps(Program& program);

/// Orders the axes by the strides of `leader`, with the `reduced` ones last, and merges those that
/// every operand and `also` allow. A program that `reduces` keeps a reduced axis.
void tidy_axes(Program& program, Dims reduced, const Dims& leader, bool reduces, Dims also = {});

}  // namespace anydnn
