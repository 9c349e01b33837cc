// The commands of the `anydnn` program. Each returns its exit status.
#pragma once

#include <string>
#include <vector>

#include "anydnn/device.h"

namespace anydnn::cli {

int devices(bool as_json);
/// What is known without opening any more of them.
void print_devices();
int doctor(Device device);

struct RowOptions {
  std::vector<std::string> names;  // all rows if empty
  bool small = false;
  bool as_json = false;
  bool profile = false;
  bool float32 = false;
  bool takes_turns = false;
};
int list_rows(bool as_json);
int bench(Device device, const RowOptions& options);
/// docs/command-line.md describes the file.
int bench_call(Device device, const std::string& path, const RowOptions& options);
int tune(Device device, const RowOptions& options);

int show_cache();
int clear_cache();

}  // namespace anydnn::cli
