#pragma once

#include <ATen/core/Generator.h>

namespace anydnn_torch {

at::Generator new_generator(c10::DeviceIndex index);
/// Neither this nor seeding touches a driver.
const at::Generator& default_generator(c10::DeviceIndex index);
/// Seeds every device's default generator.
void seed_all(uint64_t seed);
/// The key for one random operation.
int64_t next_key(const at::Generator& generator);

}  // namespace anydnn_torch
