#pragma once

#include <bitset>
#include <span>
#include <string>

#include "ir/kernel.h"

namespace anydnn::ir {

/// How one C-like language spells types, built-ins and matrix instructions.
class Dialect {
 public:
  explicit Dialect(const Kernel& kernel);
  virtual ~Dialect() = default;

  virtual std::string type_name(Type type) const = 0;
  /// Everything up to the opening brace of the entry point. Shared array i is named "shared<i>".
  virtual std::string preamble() const = 0;
  /// An expression, or a statement if the instruction has no value. It may be empty for the
  /// operators and control flow that all these languages share.
  virtual std::string spell(const Instruction& instruction,
                            std::span<const std::string> args) const = 0;

 protected:
  Type type_of(const Instruction& instruction, int arg) const {
    return kernel_.body[instruction.args[arg]].type;
  }
  bool uses(Op op) const { return used_ops_[static_cast<int>(op)]; }
  bool uses(Type type) const { return used_types_[static_cast<int>(type)]; }

  const Kernel& kernel_;

 private:
  std::bitset<256> used_ops_, used_types_;
};

/// "function(a, b)"
std::string call(const std::string& function, std::span<const std::string> args);

/// "exact_add", "exact_sub", "exact_mul" or "exact_fma" if the operation must be done as written.
const char* exact_name(const Instruction& instruction);

std::string print(const Kernel& kernel, const Dialect& dialect);

}  // namespace anydnn::ir
