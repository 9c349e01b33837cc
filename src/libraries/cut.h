#pragma once

#include "libraries/library.h"

namespace anydnn::libraries {

/// A task, divided into a problem for a library and the rest of its epilogue.
struct Cut {
  Problem problem;
  std::optional<Task> rest;
  /// Whether the problem's result is none of the task's own stores, and needs scratch space.
  bool has_temporary = false;

  /// A recipe for the problem, as one for the whole task.
  Recipe complete(Recipe recipe) const;
};

/// The ways to divide a DetachedTask's task. None adds a rounding.
std::vector<Cut> cuts_of(const Task& task);

}  // namespace anydnn::libraries
