// A chip and its real compiler, without the card.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/capabilities.h"
#include "targets/collector.h"

namespace anydnn::targets {

/// What a compiler made of a kernel. A figure that it does not give is 0.
struct Figures {
  int registers = 0;      // vector registers per thread
  int spills = 0;         // vector registers, or words of private arrays, that are kept in memory
  int scalar_spills = 0;  // AMD's scalar registers that are kept in lanes of vector ones
  int waves = 0;          // that fit a SIMD at once
  int matrix_instructions = 0;
  int loop_instructions = 0;  // in the loop with the most float32 multiply-adds
  int loop_multiply_adds = 0;
};

struct Source {
  const Collected* collected;
  std::string text;
};

struct Compiled {
  Figures figures;
  std::string listing;  // the machine code, or Metal source, for people
};

class Target {
 public:
  virtual ~Target() = default;

  virtual std::string print(const ir::Kernel& kernel) const = 0;
  /// Throws the compiler's message if it refuses any. Only heavy kernels need be disassembled.
  virtual std::vector<Compiled> compile(std::span<const Source> sources) const = 0;

  Capabilities capabilities;
  std::string compiler;  // its version and options
  /// How many kernels to give compile() at once, where a call is dear.
  size_t batch = 1;
};

/// One process can have only one of these, as the driver reads its chip from the environment.
std::unique_ptr<Target> make_radv(const std::string& chip);
std::unique_ptr<Target> make_hiprtc(const std::string& chip);
std::unique_ptr<Target> make_nvrtc(const std::string& chip);
std::unique_ptr<Target> make_ocloc(const std::string& chip);
std::unique_ptr<Target> make_metal(const std::string& chip);

/// Compiles what is not in the disk cache. Throws if a kernel is refused, and names it. If
/// TARGETS_LISTINGS names a folder, it compiles all, and leaves sources and listings there.
std::vector<Figures> figures_of(const Target& target, std::span<const Collected> kernels);

/// One C++ source with all these kernels, whose entry points become kernel0, kernel1 ...
std::string in_one_unit(std::span<const Source> sources, std::string_view entry_point);

/// How often `word` occurs.
int count_in(std::string_view content, std::string_view word);

}  // namespace anydnn::targets
