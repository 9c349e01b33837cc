#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// These need windows.h.
#include <aclapi.h>
#include <fcntl.h>
#include <io.h>
#include <sddl.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <span>

#include "anydnn/error.h"
#include "core/paths.h"
#include "core/platform.h"

namespace anydnn::platform {
namespace {

constexpr const char* kNotFound = ": it, or a library that it needs, was not found";

std::error_code last_error_unless(bool succeeded) {
  return {succeeded ? 0 : static_cast<int>(GetLastError()), std::system_category()};
}

File open_file(const std::string& path, int flags, const char* mode) {
  const int file =
      _wopen(to_path(path).c_str(), flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  return File(file < 0 ? nullptr : _fdopen(file, mode));
}

HANDLE handle_of(std::FILE* file) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));
}

template <typename Function>
Function* in_ntdll(const char* name) {
  return reinterpret_cast<Function*>(find_symbol(loaded_library("ntdll.dll"), name));
}

}  // namespace

std::string variable(const char* name) {
  const fs::path wide = to_path(name);
  std::wstring value(GetEnvironmentVariableW(wide.c_str(), nullptr, 0), L'\0');
  value.resize(GetEnvironmentVariableW(wide.c_str(), value.data(), DWORD(value.size())));
  return to_utf8(value);
}

void mend_variable(const char*, const std::string&) {}  // libraries get copies

std::vector<std::string> all_variables() {
  std::vector<std::string> all;
  wchar_t* block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; *entry; entry += wcslen(entry) + 1)
    all.push_back(to_utf8(entry));
  FreeEnvironmentStringsW(block);
  return all;
}

// GetVersionEx() gives the newest version that the program's manifest names.
std::string system_name() {
  OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
  in_ntdll<LONG NTAPI(OSVERSIONINFOW*)>("RtlGetVersion")(&version);
  return "Windows build " + std::to_string(version.dwBuildNumber) + " " +
         variable("PROCESSOR_ARCHITECTURE");
}

std::string user_cache_folder() { return variable("LOCALAPPDATA"); }

std::string library_name(std::string_view, std::string_view, std::string_view windows_stem) {
  return std::string(windows_stem) + ".dll";
}

// Neither the current folder nor the PATH is searched, and no dialog tells of a damaged file.
void* open_library(const std::string& path, std::string& why_not) {
  fs::path file = to_path(path);
  DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, mode = 0;
  if (file.has_parent_path()) {
    file = fs::absolute(file).make_preferred();
    search |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  }
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE library = LoadLibraryExW(file.c_str(), nullptr, search);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (library) return library;
  why_not = path +
            (error == ERROR_MOD_NOT_FOUND ? kNotFound : ": Windows error " + std::to_string(error));
  return nullptr;
}

bool says_not_found(const std::string& why_not, const std::string& path) {
  return why_not == path + kNotFound;
}

void* loaded_library(const std::string& path) {
  return GetModuleHandleW(to_path(path).make_preferred().c_str());
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::string file_of(const void* address) {
  HMODULE library = nullptr;
  constexpr DWORD kHow =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  if (!address || !GetModuleHandleExW(kHow, static_cast<LPCWSTR>(address), &library)) return {};
  std::wstring file(UNICODE_STRING_MAX_CHARS, L'\0');
  file.resize(GetModuleFileNameW(library, file.data(), DWORD(file.size())));
  return to_utf8(file);
}

void** import_slot(void* library, const void* function) {
  auto* image = static_cast<std::byte*>(library);
  const auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(
      image + static_cast<IMAGE_DOS_HEADER*>(library)->e_lfanew);
  const IMAGE_DATA_DIRECTORY table =
      headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
  for (void*& slot : std::span(reinterpret_cast<void**>(image + table.VirtualAddress),
                               table.Size / sizeof(void*))) {
    DWORD before = 0;
    if (slot == function && VirtualProtect(&slot, sizeof slot, PAGE_READWRITE, &before))
      return &slot;
  }
  return nullptr;
}

std::vector<std::string> usual_prefixes() { return {}; }  // installers set CUDA_PATH and HIP_PATH

std::vector<std::string> library_folders() {
  return {"bin",
          "bin/x64",
          "Library/bin",
          "Lib/site-packages/torch/lib",
          "Lib/site-packages/nvidia/*/bin",
          "Lib/site-packages/nvidia/*/bin/x86_64"};
}

File open_to_read(const std::string& path) { return open_file(path, _O_RDONLY, "rb"); }

File create_file(const std::string& path, Access) {
  return open_file(path, _O_WRONLY | _O_CREAT | _O_EXCL, "wb");
}

uint64_t size_of_file(std::FILE* file) { return _filelengthi64(_fileno(file)); }

bool sync_file(std::FILE* file) { return std::fflush(file) == 0 && _commit(_fileno(file)) == 0; }

std::error_code replace_file(const std::string& from, const std::string& to) {
  return last_error_unless(MoveFileExW(to_path(from).c_str(), to_path(to).c_str(),
                                       MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH));
}

std::error_code create_private_folder(const std::string& path) {
  // All rights for the system, its administrators and the owner, and nothing from the parent.
  constexpr const wchar_t* kRights = L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)";
  SECURITY_ATTRIBUTES rights = {.nLength = sizeof rights};
  const std::error_code error = last_error_unless(
      ConvertStringSecurityDescriptorToSecurityDescriptorW(kRights, SDDL_REVISION_1,
                                                           &rights.lpSecurityDescriptor, nullptr) &&
      (CreateDirectoryW(to_path(path).c_str(), &rights) || GetLastError() == ERROR_ALREADY_EXISTS));
  LocalFree(rights.lpSecurityDescriptor);
  return error;
}

// What an elevated process makes belongs to the administrators, its token's default owner.
bool is_own(const std::string& path) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR rights = nullptr;
  if (GetNamedSecurityInfoW(to_path(path).c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION,
                            &owner, nullptr, nullptr, nullptr, &rights) != ERROR_SUCCESS) {
    return false;
  }
  const auto is_owner = [&](TOKEN_INFORMATION_CLASS who) {
    PSID answer[32];  // a pointer to the identifier, and room for it
    DWORD size = 0;
    return GetTokenInformation(GetCurrentProcessToken(), who, answer, sizeof answer, &size) &&
           EqualSid(answer[0], owner);
  };
  const bool own = owner && (is_owner(TokenUser) || is_owner(TokenOwner));
  LocalFree(rights);
  return own;
}

std::error_code check_access(const std::string& path) {
  constexpr int kReadAndWrite = 6;
  return {_waccess(to_path(path).c_str(), kReadAndWrite) == 0 ? 0 : errno, std::generic_category()};
}

File lock_file(const std::string& path) {
  File file = open_file(path, _O_RDONLY | _O_CREAT, "rb");
  OVERLAPPED start{};
  if (!file || LockFileEx(handle_of(file.get()), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &start)) {
    return file;
  }
  errno = ENOLCK;
  return nullptr;
}

void mark_in_use(std::FILE*) {}  // being open is enough

bool is_unused(const std::string& path) {
  constexpr DWORD kSharesNothing = 0;
  HANDLE file = CreateFileW(to_path(path).c_str(), GENERIC_READ, kSharesNothing, nullptr,
                            OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  return file != INVALID_HANDLE_VALUE && CloseHandle(file);
}

std::string output_of(const std::vector<std::string>& command) {
  std::wstring line;
  for (const std::string& word : command) line += L'"' + to_path(word).native() + L"\" ";
  SECURITY_ATTRIBUTES inherited = {.nLength = sizeof inherited, .bInheritHandle = TRUE};
  STARTUPINFOW start = {.cb = sizeof start,
                        .dwFlags = STARTF_USESTDHANDLES,
                        .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  HANDLE pipe = nullptr;
  PROCESS_INFORMATION child{};
  const std::error_code error =
      last_error_unless(CreatePipe(&pipe, &start.hStdOutput, &inherited, 0) &&
                        CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr,
                                       nullptr, &start, &child));
  CloseHandle(start.hStdOutput);
  std::string output;
  char piece[4096];
  for (DWORD size = 0; ReadFile(pipe, piece, sizeof piece, &size, nullptr);)
    output.append(piece, size);
  for (HANDLE handle : {pipe, child.hThread, child.hProcess}) CloseHandle(handle);
  if (error) throw Error(ErrorKind::Io, "cannot start " + command[0] + ": " + error.message());
  return output;
}

int64_t process_id() { return GetCurrentProcessId(); }

void on_fork_in_child(void (*)()) {}

bool was_forked() { return false; }

void count_ctrl_c(std::atomic<unsigned>& count) {
  static std::atomic<unsigned>* const counter = &count;
  static const auto programs = std::signal(SIGINT, SIG_GET);
  if (programs == SIG_DFL || programs == SIG_IGN || std::signal(SIGINT, SIG_GET) != programs)
    return;
  std::signal(SIGINT, [](int number) {
    programs(number);
    ++*counter;
  });
}

bool other_threads_were_ended() { return in_ntdll<BOOLEAN NTAPI()>("RtlDllShutdownInProgress")(); }

// A mask covers one group of 64 processors, so a whole one says nothing of the other groups.
int processor_count() {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  return allowed != all ? std::popcount(allowed) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

double thread_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

ThreadSlot::ThreadSlot(void (*destroy)(void*)) : key_(FlsAlloc(destroy)) {
  if (key_ == FLS_OUT_OF_INDEXES)
    throw Error(ErrorKind::Internal, "no thread-specific slot is left");
}
void* ThreadSlot::get() const { return FlsGetValue(DWORD(key_)); }
void ThreadSlot::set(void* value) const { FlsSetValue(DWORD(key_), value); }

uint64_t physical_memory() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

std::byte* map_pages(uint64_t bytes) {
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* pages, uint64_t) { VirtualFree(pages, 0, MEM_RELEASE); }

}  // namespace anydnn::platform

#endif
