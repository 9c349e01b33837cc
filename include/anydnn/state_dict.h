#pragma once

#include <map>
#include <string>

#include "anydnn/tensor.h"

namespace anydnn {

/// Tensors by name: what modules and optimisers give out, and what files hold.
using StateDict = std::map<std::string, Tensor>;

/// Text by name, stored beside the tensors of a file.
using Metadata = std::map<std::string, std::string>;

}  // namespace anydnn
