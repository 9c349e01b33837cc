// What the library asks of the operating system, on each system.
#include "core/platform.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "anydnn/anydnn.hpp"
#include "core/paths.h"
#include "runtime/library.h"
#include "runtime/library_search.h"
#include "support/assertions.h"
#include "support/files.h"

namespace anydnn::platform {
namespace {

const std::string kWords = "été 日本";

class Platform : public testing::Test {
 protected:
  Platform() { EXPECT_FALSE(create_private_folder(folder)); }

  std::string write(const std::string& name, std::string_view contents) const {
    const fs::path path = to_path(folder + "/" + name);
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
    return folder + "/" + name;
  }

  const TemporaryFolder temporary;
  const std::string folder = to_utf8(temporary.path) + "/" + kWords;
};

#ifndef _WIN32
TEST_F(Platform, MendsAVariableThatWasCutButNotOneThatWasSet) {
  setenv("LIST_IN_TEST", "one:two", 1);
  std::getenv("LIST_IN_TEST")[3] = '\0';
  mend_variable("LIST_IN_TEST", "one:two");
  EXPECT_EQ(variable("LIST_IN_TEST"), "one:two");
  setenv("LIST_IN_TEST", "three", 1);
  mend_variable("LIST_IN_TEST", "one:two");
  EXPECT_EQ(variable("LIST_IN_TEST"), "three");
}
#endif

TEST_F(Platform, ReadsVariablesAsUtf8) {
  EXPECT_EQ(variable("PLATFORM_TEST_WORDS"), kWords);
  EXPECT_EQ(variable("PLATFORM_TEST_UNSET"), "");
  EXPECT_EQ(std::ranges::count(all_variables(), "PLATFORM_TEST_WORDS=" + kWords), 1);
}

TEST_F(Platform, ReplacesAFileWithANewOne) {
  const std::string old = write(kWords, "old"), draft = folder + "/draft";
  EXPECT_FALSE(create_file(old));
  EXPECT_EQ(errno, EEXIST);
  File file = create_file(draft, Access::Private);
  std::fputs("new\n\x1a", file.get());  // which a file in text mode would change
  EXPECT_TRUE(sync_file(file.get()));
  file.reset();
  EXPECT_FALSE(replace_file(draft, old));
  EXPECT_EQ(size_of_file(open_to_read(old).get()), 5);
  EXPECT_EQ(replace_file(draft, old), std::errc::no_such_file_or_directory);
}

TEST_F(Platform, MakesAPrivateFolder) {
  EXPECT_TRUE(fs::is_directory(temporary.path / u8"été 日本"));
  EXPECT_TRUE(is_own(folder));
  EXPECT_FALSE(is_own(folder + "/absent"));
  EXPECT_FALSE(create_private_folder(folder));
  EXPECT_TRUE(create_private_folder(folder + "/absent/inner"));
}

TEST_F(Platform, LetsOneHolderAtATimeLockAFile) {
  std::atomic<int> holders = 0;
  const auto hold = [&] {
    for (int turn = 0; turn < 10; ++turn) {
      const File lock = lock_file(folder + "/lock");
      EXPECT_EQ(++holders, 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      --holders;
    }
  };
  std::thread other(hold);
  hold();
  other.join();
}

TEST_F(Platform, MatchesPathsInAFolderWhoseNameIsNoPattern) {
  for (const char* name :
       {"[a]/py3/lib/x.1", "[a]/py2/lib/x.2", "[a]/py/other/x.3", "[a]/p/lib/x.4"}) {
    write(name, "");
  }
  std::vector<std::string> names;
  for (const std::string& path : matching_paths(folder + "/[a]", "py*/lib/x.*")) {
    names.push_back(to_utf8(to_path(path).filename()));
  }
  EXPECT_EQ(names, (std::vector<std::string>{"x.2", "x.1"}));
  EXPECT_TRUE(matching_paths(folder + "/[a]", "py*y").empty());
}

TEST_F(Platform, OpensALibraryAndFindsItsFile) {
  const std::string path = folder + "/" + library_name("copy", "1", "copy");
  ASSERT_TRUE(runtime::Library(GIVER));  // or the copy, with its soname, would serve later tests
  fs::copy_file(to_path(GIVER), to_path(path));
  EXPECT_FALSE(loaded_library(path));
  int (*given)() = nullptr;
  runtime::Library(path).need(given, "given");
  EXPECT_EQ(given(), 1);
  EXPECT_TRUE(loaded_library(path));
  const std::string beside = runtime::folder_of_library(reinterpret_cast<void*>(given));
  EXPECT_TRUE(fs::exists(to_path(beside + library_name("copy", "1", "copy"))));
}

TEST_F(Platform, TellsAMissingLibraryFromADamagedOne) {
  const std::string missing = library_name("absent", "1", "absent");
  const std::string damaged = write(library_name("damaged", "1", "damaged"), "not a library");
  EXPECT_TRUE(says_not_found(runtime::Library(missing).why_not(), missing));
  EXPECT_FALSE(runtime::Library(damaged));
  EXPECT_FALSE(says_not_found(runtime::Library(damaged).why_not(), damaged));
}

TEST_F(Platform, RedirectsWhatALibraryImports) {
  int (*taken)() = nullptr;
  runtime::Library(TAKER).need(taken, "taken");
  ASSERT_EQ(taken(), 11);
  void** slot = import_slot(loaded_library(TAKER), find_symbol(loaded_library(GIVER), "given"));
  ASSERT_TRUE(slot);
  void* const original = std::exchange(*slot, reinterpret_cast<void*>(+[] { return 2; }));
  EXPECT_EQ(taken(), 12);
  *slot = original;
  EXPECT_FALSE(import_slot(loaded_library(TAKER), &kWords));
}

TEST_F(Platform, NamesAProgramThatCannotStart) {
  EXPECT_TRUE(raises(ErrorKind::Io, kWords, [&] { output_of({folder + "/absent"}); }));
}

TEST_F(Platform, DestroysAThreadsOwnObjectAsItEnds) {
  static std::atomic<int> destroyed = 0;
  struct Own {
    ~Own() { destroyed += value; }
    int value = 1;
  };
  of_this_thread<Own>().value = 100;
  std::thread([] { of_this_thread<Own>().value += 2; }).join();
  EXPECT_EQ(destroyed, 3);
  EXPECT_EQ(of_this_thread<Own>().value, 100);
}

TEST_F(Platform, LetsThreadsThatTrainedEnd) {
  for (int thread = 0; thread < 4; ++thread) {
    std::thread([] {
      Tensor x = ones({64, 64});
      x.set_requires_grad(true);
      optim::SGD optimizer({x}, {.learning_rate = 1.0 / 128});
      sum(matmul(x, x)).backward();
      optimizer.step();
      EXPECT_EQ(sum(abs(x.detach())).item<float>(), 0);
    }).join();
  }
}

}  // namespace
}  // namespace anydnn::platform
