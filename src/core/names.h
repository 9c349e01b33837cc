#pragma once

#include <string>
#include <string_view>

namespace anydnn {

/// In lower case and without white space: the form in which names that users type are compared.
std::string normalised(std::string_view name);

}  // namespace anydnn
