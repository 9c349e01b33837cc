#pragma once

#include "ir/printer.h"

namespace anydnn::ir {

/// What OpenCL C, CUDA and HIP spell alike. A dialect's spell() handles its built-ins, and passes
/// the rest on to this one. Pointers point to bytes, parameter i is "p<i>", and the preamble must
/// provide uchar, ushort, uint, uint2 and uint4. Signed arithmetic wraps.
///
/// Left to the dialect: GroupId, ThreadId, MulHigh, MakeWords, halves, atomics, barriers, shuffles,
/// matrices, and operations for which exact_name() is not null.
class CFamily : public Dialect {
 public:
  std::string spell(const Instruction& instruction,
                    std::span<const std::string> args) const override;

 protected:
  /// The spaces qualify pointers into buffers and shared memory, as "global " and "local " do.
  CFamily(const Kernel& kernel, std::string buffer_space, std::string shared_space)
      : Dialect(kernel),
        buffer_space_(std::move(buffer_space)),
        shared_space_(std::move(shared_space)) {}

  virtual std::string bitcast(const std::string& value, Type from, Type to) const = 0;

  /// A pointer to `word`, where a load, store or atomic acts.
  std::string address(const Instruction& instruction, std::span<const std::string> args,
                      std::string_view word) const;

 private:
  std::string narrow_shared(const Instruction& instruction, const std::string& index) const;
  std::string constant(Type type, uint64_t bits) const;
  std::string wrapping(const Instruction& instruction, std::span<const std::string> args) const;

  const std::string buffer_space_, shared_space_;
};

}  // namespace anydnn::ir
