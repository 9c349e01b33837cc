// What AMD's chips can do, by their names. Nothing here needs a card or a driver.
#pragma once

#include <string_view>

#include "core/capabilities.h"

namespace anydnn::hip {

/// "gfx90a" for the target "gfx90a:sramecc+:xnack-".
std::string_view chip_of(std::string_view target);

/// From RDNA on, waves are 32 wide, and compute units work in pairs.
bool is_rdna(std::string_view target);

/// A chip that the table lacks gets what every chip of its generation has: no matrix units, and no
/// float atomics.
Capabilities capabilities_of(std::string_view target, int compute_units,
                             int shared_bytes = 64 << 10);

}  // namespace anydnn::hip
