// What all the doubles share. They are separate libraries, so all of it is inline or virtual.
#pragma once

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

namespace doubles {

/// Reports a call that breaks the documented rules. The library may recover from the error that it
/// then gets, so the tests also fail on this message.
inline void complain(const char* function, const char* rule) {
  std::fprintf(stderr, "misuse of %s: expected %s\n", function, rule);
}

#define EXPECT_OR_RETURN(condition, status)    \
  do {                                         \
    if (!(condition)) {                        \
      doubles::complain(__func__, #condition); \
      return status;                           \
    }                                          \
  } while (false)

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Whether a test has asked the doubles to go wrong in this way.
inline bool has_fault(const char* name) { return variable("DOUBLES_FAULT") == name; }

/// What a hipStream_t points to. Nothing runs until the host waits for it.
class Stream {
 public:
  virtual void enqueue(std::function<void()> work) = 0;
  /// Whether the range lies in one allocation of this stream's card.
  virtual bool reaches(const void* address, size_t bytes) const = 0;
  virtual bool is_on_current_card() const = 0;

 protected:
  ~Stream() = default;
};

inline float from_half(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline float from_bfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace doubles
