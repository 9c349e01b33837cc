// Linux and macOS.
#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <mach-o/loader.h>
#include <mach/mach.h>
#else
#include <link.h>
#endif

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <span>
#include <sstream>
#include <thread>

#include "anydnn/error.h"
#include "core/paths.h"
#include "core/platform.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): on macOS, no header has it

namespace anydnn::platform {
namespace {

std::error_code errno_unless(bool succeeded) {
  return {succeeded ? 0 : errno, std::generic_category()};
}

File open_file(const std::string& path, int flags, const char* mode, mode_t rights = 0) {
  const int file = open(path.c_str(), flags | O_CLOEXEC, rights);
  return File(file < 0 ? nullptr : fdopen(file, mode));
}

bool sync_descriptor(int file) {
#ifdef F_FULLFSYNC  // macOS's fsync() leaves the data in the disk's own cache
  if (fcntl(file, F_FULLFSYNC) == 0) return true;
#endif
  return fsync(file) == 0;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

void mend_variable(const char* name, const std::string& whole) {
  const std::string now = variable(name);
  if (now != whole && whole.starts_with(now)) setenv(name, whole.c_str(), 1);
}

std::vector<std::string> all_variables() {
  std::vector<std::string> all;
  for (char** entry = environ; *entry; ++entry) all.emplace_back(*entry);
  return all;
}

std::string system_name() {
  utsname system{};
  uname(&system);
  return std::string(system.sysname) + " " + system.release + " " + system.machine;
}

std::string user_cache_folder() {
  // The XDG specification has a relative path ignored.
  if (std::string chosen = variable("XDG_CACHE_HOME"); chosen.starts_with('/')) return chosen;
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + (kSystem == System::Macos ? "/Library/Caches" : "/.cache");
}

std::string library_name(std::string_view stem, std::string_view version, std::string_view) {
  const std::string name = "lib" + std::string(stem), number(version);
  return kSystem == System::Macos ? name + "." + number + ".dylib" : name + ".so." + number;
}

void* open_library(const std::string& path, std::string& why_not) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) why_not = dlerror();
  return library;
}

bool says_not_found(const std::string& why_not, const std::string& path) {
  if (kSystem == System::Macos) return why_not.find("(no such file") != why_not.npos;
  return why_not.starts_with(path + ": cannot open");
}

void* loaded_library(const std::string& path) {
  return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string file_of(const void* address) {
  Dl_info library{};
  return address && dladdr(address, &library) != 0 ? library.dli_fname : "";
}

#ifdef __APPLE__
namespace {

void** slot_in(const segment_command_64& segment, intptr_t slide, const void* function) {
  for (const auto& section :
       std::span(reinterpret_cast<const section_64*>(&segment + 1), segment.nsects)) {
    const uint32_t type = section.flags & SECTION_TYPE;
    if (type != S_LAZY_SYMBOL_POINTERS && type != S_NON_LAZY_SYMBOL_POINTERS) continue;
    for (void*& slot :
         std::span(reinterpret_cast<void**>(section.addr + slide), section.size / sizeof(void*))) {
      if (slot == function) return &slot;
    }
  }
  return nullptr;
}

}  // namespace

void** import_slot(void* library, const void* function) {
  uint32_t image = 0;
  while (image < _dyld_image_count() && loaded_library(_dyld_get_image_name(image)) != library)
    ++image;
  const auto* header = reinterpret_cast<const mach_header_64*>(_dyld_get_image_header(image));
  if (!header) return nullptr;
  const auto* commands = reinterpret_cast<const char*>(header + 1);
  for (uint32_t offset = 0; offset < header->sizeofcmds;) {
    const auto& command = *reinterpret_cast<const segment_command_64*>(commands + offset);
    offset += command.cmdsize;
    if (command.cmd != LC_SEGMENT_64) continue;
    void** slot = slot_in(command, _dyld_get_image_vmaddr_slide(image), function);
    constexpr vm_prot_t kWritable = VM_PROT_READ | VM_PROT_WRITE | VM_PROT_COPY;
    if (slot && vm_protect(mach_task_self(), reinterpret_cast<vm_address_t>(slot), sizeof *slot,
                           false, kWritable) == KERN_SUCCESS)
      return slot;
  }
  return nullptr;
}
#else
// NOLINTBEGIN(performance-no-int-to-ptr): ELF's tables hold addresses as integers.
void** import_slot(void* library, const void* function) {
  link_map* image = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&image)) != 0) return nullptr;
  const auto entry = [&](ElfW(Sxword) tag) -> uintptr_t {
    const ElfW(Dyn)* found = image->l_ld;
    while (found->d_tag != tag && found->d_tag != DT_NULL) ++found;
    return found->d_tag == tag ? found->d_un.d_val : 0;
  };
  const auto relocations = [&](int table, int bytes) {
    return std::span(reinterpret_cast<const ElfW(Rela)*>(entry(table)),
                     entry(bytes) / sizeof(ElfW(Rela)));
  };
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const auto table : {relocations(DT_JMPREL, DT_PLTRELSZ),
                           relocations(DT_RELA, DT_RELASZ).subspan(entry(DT_RELACOUNT))}) {
    for (const ElfW(Rela) & relocation : table) {
      const uintptr_t address = image->l_addr + relocation.r_offset;
      auto* slot = reinterpret_cast<void**>(address);
      if (*slot == function && mprotect(reinterpret_cast<void*>(address / page * page), page,
                                        PROT_READ | PROT_WRITE) == 0)
        return slot;
    }
  }
  return nullptr;
}
// NOLINTEND(performance-no-int-to-ptr)
#endif

std::vector<std::string> usual_prefixes() {
  const std::string own = variable("HOME") + "/.local";
  if (kSystem == System::Macos) return {own, "/opt/homebrew", "/usr/local", "/opt/local"};
  return {own, "/usr/local/cuda", "/opt/cuda", "/opt/rocm"};
}

std::vector<std::string> library_folders() {
  return {"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"};
}

File open_to_read(const std::string& path) { return open_file(path, O_RDONLY, "rb"); }

File create_file(const std::string& path, Access access) {
  return open_file(path, O_WRONLY | O_CREAT | O_EXCL, "wb",
                   access == Access::Private ? 0600 : 0666);
}

uint64_t size_of_file(std::FILE* file) {
  struct stat status{};
  fstat(fileno(file), &status);
  return status.st_size;
}

bool sync_file(std::FILE* file) { return std::fflush(file) == 0 && sync_descriptor(fileno(file)); }

std::error_code replace_file(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return errno_unless(false);
  // Some file systems cannot sync a folder.
  const File folder = open_to_read(to_path(to).parent_path() / ".");
  if (folder) sync_descriptor(fileno(folder.get()));
  return {};
}

std::error_code create_private_folder(const std::string& path) {
  return errno_unless(mkdir(path.c_str(), 0700) == 0 || errno == EEXIST);
}

bool is_own(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::error_code check_access(const std::string& path) {
  return errno_unless(access(path.c_str(), R_OK | W_OK) == 0);
}

File lock_file(const std::string& path) {
  File file = open_file(path, O_RDONLY | O_CREAT, "rb", 0600);
  return file && flock(fileno(file.get()), LOCK_EX) == 0 ? std::move(file) : nullptr;
}

void mark_in_use(std::FILE* file) { flock(fileno(file), LOCK_EX); }

bool is_unused(const std::string& path) {
  const File file = open_to_read(path);
  return file && flock(fileno(file.get()), LOCK_SH | LOCK_NB) == 0;
}

std::string output_of(const std::vector<std::string>& command) {
  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const auto refusal = [&](int error) {
    return Error(ErrorKind::Io,
                 "cannot start " + command[0] + ": " + std::generic_category().message(error));
  };
  int ends[2];
  if (pipe(ends) != 0) throw refusal(errno);
  const File from_child(fdopen(ends[0], "r"));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) throw refusal(error);
  std::string output;
  for (int byte = 0; (byte = std::fgetc(from_child.get())) != EOF;)
    output += static_cast<char>(byte);
  int status = 0;
  waitpid(child, &status, 0);
  // POSIX lets a failure to start show in this way too.
  if (WIFEXITED(status) && WEXITSTATUS(status) == 127) throw refusal(ENOEXEC);
  return output;
}

int64_t process_id() { return getpid(); }

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

// After the program's name, in brackets, come the state, five numbers and the kernel's flags.
bool was_forked() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  const File file = open_to_read("/proc/self/stat");
  std::string line(1024, '\0');
  line.resize(file ? std::fread(line.data(), 1, line.size(), file.get()) : 0);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  for (int i = 0; i < 6; ++i) fields >> field;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

void count_ctrl_c(std::atomic<unsigned>& count) {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  static std::atomic<unsigned>* const counter = &count;
  static const auto programs = action.sa_flags & SA_SIGINFO ? SIG_DFL : action.sa_handler;
  if (programs == SIG_DFL || programs == SIG_IGN || action.sa_handler != programs) return;
  action.sa_handler = [](int number) {
    programs(number);
    ++*counter;
  };
  sigaction(SIGINT, &action, nullptr);
}

bool other_threads_were_ended() { return false; }

int processor_count() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max<int>(1, std::thread::hardware_concurrency());
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

ThreadSlot::ThreadSlot(void (*destroy)(void*)) {
  pthread_key_t key{};
  if (pthread_key_create(&key, destroy) != 0)
    throw Error(ErrorKind::Internal, "no thread-specific slot is left");
  key_ = key;
}
void* ThreadSlot::get() const { return pthread_getspecific(key_); }
void ThreadSlot::set(void* value) const { pthread_setspecific(key_, value); }

uint64_t physical_memory() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

std::byte* map_pages(uint64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* pages, uint64_t bytes) { munmap(pages, bytes); }

}  // namespace anydnn::platform

#endif
