#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace anydnn {

/// 128 bits: wide enough to stand for its content in a cache.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Digest&) const = default;

  struct Hash {
    size_t operator()(const Digest& digest) const { return digest.low; }
  };
};

Digest digest_of(std::span<const std::byte> bytes);

inline Digest digest_of(std::string_view text) { return digest_of(std::as_bytes(std::span(text))); }

}  // namespace anydnn
