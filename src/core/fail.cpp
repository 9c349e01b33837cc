#include "core/fail.h"

#include <fmt/format.h>

namespace anydnn {

std::string vtext(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

void vfail(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, (kind == ErrorKind::Internal ? "internal error: " : "") + vtext(format, args));
}

}  // namespace anydnn

fmt::appender fmt::formatter<anydnn::Dims>::format(const anydnn::Dims& dims,
                                                   format_context& context) {
  return fmt::format_to(context.out(), "{}", anydnn::to_string(dims));
}

fmt::appender fmt::formatter<anydnn::DType>::format(anydnn::DType type, format_context& context) {
  return fmt::format_to(context.out(), "{}", anydnn::name_of(type));
}
