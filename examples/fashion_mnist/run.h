#pragma once

#include <string>

#include "anydnn/state_dict.h"
#include "options.h"

/// A training run, and how far it has come.
struct Run {
  int64_t step = 0;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t width = 0;
  int64_t seed = 0;
  int64_t report_every = 0;
  std::string checkpoint;

  /// What a checkpoint must keep for plan_run() to take the run up again.
  anydnn::Metadata values() const;
};

/// Fills the options out from the checkpoint when resuming, else with defaults for the device.
Run plan_run(const Options& options, anydnn::Device device, int64_t examples);
