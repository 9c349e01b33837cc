// Changes to a trace that save work, and keep all that can be read after it.
#pragma once

#include "graph/trace.h"

namespace anydnn::graph {

/// Removes the nodes whose results nothing can read.
void remove_dead_nodes(Trace& trace);

/// Has the readers of a 16-bit tensor's float32 copy read the tensor itself, so that what reaches
/// memory between two kernels is the narrow one.
void bypass_widening_casts(Trace& trace);

/// Shrinks maps and matmuls to the part of their result that is read, if that is half or less: the
/// gradient of one piece of a concatenation, the logits of the last token.
void narrow_to_what_is_read(Trace& trace);

}  // namespace anydnn::graph
