// Every use of the operating system. Paths and other strings are UTF-8 on all three.
// platform_posix.cpp and platform_windows.cpp need nothing else of the library, so the command and
// the Python module have copies of their own.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace anydnn::platform {

enum class System : uint8_t { Linux, Macos, Windows };

#if defined(_WIN32)
inline constexpr System kSystem = System::Windows;
#elif defined(__APPLE__)
inline constexpr System kSystem = System::Macos;
#else
inline constexpr System kSystem = System::Linux;
#endif

// The environment

/// Empty if it is not set.
std::string variable(const char* name);
/// Undoes a library's cutting up of a variable where it lies. `whole` is its value from before.
void mend_variable(const char* name, const std::string& whole);
/// Each as "NAME=value".
std::vector<std::string> all_variables();
/// Such as "Linux 6.1.0 x86_64".
std::string system_name();
/// Where a user's programs keep their caches. Empty if there is no such place.
std::string user_cache_folder();

// Shared libraries

/// "lib<stem>.so.<version>", "lib<stem>.<version>.dylib" or "<windows_stem>.dll".
std::string library_name(std::string_view stem, std::string_view version,
                         std::string_view windows_stem);
/// Opens it for good, and keeps its symbols private. If it cannot, returns null and sets `why_not`.
void* open_library(const std::string& path, std::string& why_not);
/// Whether that reason is only that there is no such file.
bool says_not_found(const std::string& why_not, const std::string& path);
/// Null unless the process has it already.
void* loaded_library(const std::string& path);
void* find_symbol(void* library, const char* name);
/// The file of the loaded library or program that holds `address`. Empty if there is none.
std::string file_of(const void* address);
/// The pointer, made writable, through which a loaded library calls a function that it takes from
/// another. Null if the loader has pointed none at `function`.
void** import_slot(void* library, const void* function);

/// Folders that toolkits are installed in by default.
std::vector<std::string> usual_prefixes();
/// Where a toolkit, a conda environment or a Python keeps libraries, relative to its own folder.
/// A `*` stands for any part of a name.
std::vector<std::string> library_folders();

// Files. Child processes inherit none. A call that returns null or false has set errno.

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

enum class Access : uint8_t { Usual, Private };

File open_to_read(const std::string& path);
/// Fails if it exists. On Windows, a file is as private as its folder.
File create_file(const std::string& path, Access access = Access::Usual);
/// Of the file that was opened, whatever has taken its name since.
uint64_t size_of_file(std::FILE* file);
/// Returns when all that was written is on the disk.
bool sync_file(std::FILE* file);
/// Renames `from`, which must be closed, to `to` in one step, and makes the new name last.
std::error_code replace_file(const std::string& from, const std::string& to);
/// Makes one folder that only this user may open. It is no error if it exists, private or not.
std::error_code create_private_folder(const std::string& path);
/// Whether it belongs to this user, and (but on Windows) lets no other write to it.
bool is_own(const std::string& path);
/// No error if this user may open it to read and write.
std::error_code check_access(const std::string& path);
/// Waits until no other holder has the file, and holds it until it is closed. It is made if
/// missing.
File lock_file(const std::string& path);
/// Until the file is closed or this process dies, is_unused() is false for it.
void mark_in_use(std::FILE* file);
/// False too if the file system cannot tell.
bool is_unused(const std::string& path);

// Processes and threads

/// Runs a program to its end, and returns its standard output, however it ended. Throws if it
/// cannot start. No word of `command` may hold a double quote, or end with a backslash.
std::string output_of(const std::vector<std::string>& command);
int64_t process_id();
/// Has `handler` called in the child of every fork. Windows has no forks.
void on_fork_in_child(void (*handler)());
/// Whether this process is the child of a fork, and still runs its parent's program. Only Linux
/// tells.
bool was_forked();
/// Adds to `count` whenever the program's handler of Ctrl-C has run. That is the handler which the
/// first call finds, if any. Later calls count it again where the program has put it back.
void count_ctrl_c(std::atomic<unsigned>& count);
/// Whether an exit has already ended the other threads, as on Windows it does before any handler
/// or destructor of a library runs. Waiting for them then never ends.
bool other_threads_were_ended();
/// How many processors this process may use.
int processor_count();
/// The processor time that the calling thread has used. On Windows, whose count of that is too
/// coarse, it is the wall clock.
double thread_seconds();

/// Holds a pointer for each thread.
class ThreadSlot {
 public:
  /// `destroy` gets a thread's pointer as the thread ends.
  explicit ThreadSlot(void (*destroy)(void*));
  void* get() const;
  void set(void* value) const;

 private:
  uintptr_t key_ = 0;
};

/// This thread's own T, in place of a thread_local that has a destructor. It outlasts the
/// destructors of statics, and MinGW's GCC would free a thread_local before destroying it.
template <typename T>
T& of_this_thread() {
  static thread_local T* own = nullptr;
  if (!own) {
    static const ThreadSlot slot([](void* object) {
      own = nullptr;
      delete static_cast<T*>(object);
    });
    slot.set(own = new T);
  }
  return *own;
}

// Memory

uint64_t physical_memory();
/// Whole pages, huge where the system offers that. Null if there are none.
std::byte* map_pages(uint64_t bytes);
void unmap_pages(std::byte* pages, uint64_t bytes);

}  // namespace anydnn::platform
