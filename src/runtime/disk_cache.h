#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/hash.h"

namespace anydnn::runtime {

// Entries are written atomically and checksummed, the folder is capped in size, and processes may
// share it. A bad or unwritable cache costs time and nothing else: neither call throws.

/// `kind` is a folder name, such as "tuning".
std::optional<std::string> read_cache(std::string_view kind, Digest key);
void write_cache(std::string_view kind, Digest key, std::string_view bytes);

}  // namespace anydnn::runtime
