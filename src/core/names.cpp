#include "core/names.h"

namespace anydnn {

std::string normalised(std::string_view name) {
  std::string result;
  for (char c : name) {
    if (c == ' ' || (c >= '\t' && c <= '\r')) continue;
    result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

}  // namespace anydnn
