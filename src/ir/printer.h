#pragma once

#include <span>
#include <string>

#include "ir/kernel.h"

namespace anydnn::ir {

/// How one C-like language spells types, built-ins and matrix instructions.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual std::string type_name(Type type) const = 0;
  /// Everything up to the opening brace of the entry point. Shared array i is named "shared<i>".
  virtual std::string preamble() const = 0;
  /// An expression, or a statement if the instruction has no value. It may be empty for the
  /// operators and control flow that all these languages share.
  virtual std::string spell(const Instruction& instruction,
                            std::span<const std::string> args) const = 0;
};

std::string print(const Kernel& kernel, const Dialect& dialect);

}  // namespace anydnn::ir
