#include "targets/programs.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/fail.h"

namespace anydnn::targets {

std::string installed(std::string_view path) { return text("{}/{}", ANYDNN_DEPS, path); }

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const std::string& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  ensure(static_cast<bool>(file << content), "could not write {}", path);
}

std::string version_of(std::string_view package) {
  std::ifstream versions(installed("offline-compilers/versions"));
  for (std::string name, version; versions >> name >> version;) {
    if (name == package) return version;
  }
  fail(ErrorKind::Device, "{} is not installed; `./dev test targets` installs it", package);
}

Workshop::Workshop() : folder_(std::filesystem::temp_directory_path() / "anydnn-targets-XXXXXX") {
  ensure(mkdtemp(folder_.data()) != nullptr, "could not make {}", folder_);
}

Workshop::~Workshop() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Workshop::path(std::string_view file) const { return text("{}/{}", folder_, file); }

std::string Workshop::run(std::string_view program, std::string_view arguments) const {
  // They need a newer libc than the system's, and so its loader.
  setenv("WORKSHOP", folder_.c_str(), 1);
  setenv("USR", installed("offline-compilers/usr").c_str(), 1);
  const std::string command =
      text(R"(cd "$WORKSHOP" && lib="$USR/lib/x86_64-linux-gnu" && )"
           R"("$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$USR"/bin/{}* {} >log 2>&1)",
           program, arguments);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  std::string output = read_file(path("log"));
  if (status != 0) fail(ErrorKind::Device, "{} failed: {}", program, output);
  return output;
}

}  // namespace anydnn::targets
