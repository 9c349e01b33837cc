#pragma once

#include <dlfcn.h>

#include <string>

#include "core/fail.h"

namespace anydnn::runtime {

/// A shared library that is opened at run time, and stays open.
class Library {
 public:
  explicit Library(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {}

  explicit operator bool() const { return handle_ != nullptr; }

  template <typename Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <typename Function>
  void need(Function*& function, const char* name) const {
    find(function, name);
    if (!function) fail(ErrorKind::Device, "{} lacks {}; a newer one may help", path_, name);
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace anydnn::runtime
