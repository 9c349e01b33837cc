#include "backends/cuda_hip/rtc.h"

namespace anydnn::cuda_hip {

Rtc::Rtc(const runtime::Library& library, const char* prefix, const char* code) {
  auto need = [&](auto*& function, const std::string& name) {
    library.need(function, (prefix + name).c_str());
  };
  need(error_text_, "GetErrorString");
  need(create_, "CreateProgram");
  need(destroy_, "DestroyProgram");
  need(compile_, "CompileProgram");
  need(log_size_, "GetProgramLogSize");
  need(log_, "GetProgramLog");
  need(code_size_, text("Get{}Size", code));
  need(code_, text("Get{}", code));
}

std::string Rtc::description() const {
  std::string result = version_;
  for (const std::string& option : options_) result += " " + option;
  return result;
}

std::string Rtc::compile(const std::string& source) const {
  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());

  Program program = nullptr;
  int status = create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status != 0) fail(ErrorKind::Device, "{} could not start: {}", version_, error_text_(status));
  status = compile_(program, static_cast<int>(options.size()), options.data());
  const bool compiled = status == 0;
  size_t size = 0;
  (compiled ? code_size_ : log_size_)(program, &size);
  std::string output(size, '\0');
  (compiled ? code_ : log_)(program, output.data());
  destroy_(&program);
  if (!compiled) {
    fail(ErrorKind::Device, "{} refused a kernel ({}): {}", version_, error_text_(status),
         output.c_str());
  }
  return output;
}

}  // namespace anydnn::cuda_hip
