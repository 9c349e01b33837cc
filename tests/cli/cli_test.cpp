// Runs the `anydnn` program as a user would. It sees only the drivers that a test gives it.
#include <sys/wait.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "anydnn/ops.h"
#include "anydnn/profile.h"
#include "checks.h"
#include "runtime/support.h"

namespace anydnn::cli {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

struct Outcome {
  int status;
  std::string out, err;
};

std::string contents_of(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

::testing::AssertionResult says(const std::string& output, std::string_view words) {
  if (output.find(words) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no '" << words << "' in:\n" << output;
}

class Cli : public ::testing::Test {
 protected:
  Cli() { fs::create_directory(drivers); }

  /// Runs in the test's folder, with the drivers that have been put in `drivers`.
  Outcome run(const std::string& arguments, const std::string& variables = "") {
    setenv("TEST_FOLDER", folder.path.c_str(), 1);
    setenv("TEST_PROGRAM", ANYDNN_PROGRAM, 1);
    std::string command = R"(cd "$TEST_FOLDER" && env -u ANYDNN_DEVICE -u VK_ADD_DRIVER_FILES )"
                          R"(CUDA_VISIBLE_DEVICES= VK_DRIVER_FILES="$TEST_FOLDER/drivers" )"
                          R"(OCL_ICD_VENDORS="$TEST_FOLDER/drivers" )" +
                          variables + R"( "$TEST_PROGRAM" )" + arguments + " >out 2>err";
    int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    Outcome outcome{WEXITSTATUS(status), contents_of(folder.path / "out"),
                    contents_of(folder.path / "err")};
    EXPECT_FALSE(says(outcome.out, "Validation ")) << outcome.out;
    return outcome;
  }

  /// One back end's entries in `anydnn devices`, and then the CPU's.
  json devices(const std::string& backend, const std::string& variables = "") {
    json list = json::array();
    for (const json& device : json::parse(run("devices --json", variables).out)) {
      const std::string id = device["id"];
      if (id.starts_with(backend) || id == "cpu") list.push_back(device);
    }
    return list;
  }

  void add_good_driver() {
    const char* manifests = std::getenv("VK_ADD_DRIVER_FILES");
    ASSERT_TRUE(manifests) << "run this through ./dev test or ./dev exec";
    fs::copy(manifests, drivers);
  }

  void add_bad_driver() {
    json manifest = {
        {"file_format_version", "1.0.0"},
        {"ICD", {{"library_path", folder.path / "broken.so"}, {"api_version", "1.3.0"}}}};
    std::ofstream(drivers / "broken.json") << manifest;
    std::ofstream(folder.path / "broken.so") << "not a library";
  }

  TemporaryFolder folder;
  const fs::path drivers = folder.path / "drivers";
};

TEST_F(Cli, TheCpuBeatsASoftwareRasteriserUnlessItIsNamed) {
  add_good_driver();
  json list = devices("vulkan");
  ASSERT_EQ(list.size(), 2) << list;
  EXPECT_EQ(list[0]["id"], "vulkan:0");
  EXPECT_EQ(list[0]["usable"], true);
  EXPECT_EQ(list[0]["default"], false);
  EXPECT_EQ(list[1]["id"], "cpu");
  EXPECT_EQ(list[1]["default"], true);

  list = devices("vulkan", "ANYDNN_DEVICE=' Vulkan '");
  EXPECT_EQ(list[0]["default"], true);
  EXPECT_EQ(list[1]["default"], false);
  EXPECT_TRUE(says(run("devices").out, "[default]"));
}

TEST_F(Cli, ABadDriverRemovesOnlyItself) {
  add_bad_driver();
  add_good_driver();
  json list = devices("vulkan");
  ASSERT_EQ(list.size(), 3) << list;
  EXPECT_EQ(list[0]["usable"], true);
  EXPECT_EQ(list[1]["usable"], false);
  EXPECT_TRUE(says(list[1]["reason"], "broken.so"));
  EXPECT_EQ(run("devices").err, "");
  EXPECT_EQ(run("bench --small -d vulkan matmul_f32_4096").status, 0);
}

TEST_F(Cli, WithNoDriverTheCpuRemains) {
  json list = devices("vulkan");
  EXPECT_EQ(list[0]["usable"], false);
  EXPECT_EQ(list[1]["default"], true);
  Outcome outcome = run("doctor --device vulkan");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(says(outcome.err, "'vulkan' is not usable"));
  EXPECT_TRUE(says(outcome.err, "no Vulkan driver"));
}

TEST_F(Cli, SaysWhatCudaLacks) {
  std::ofstream(drivers / "libcuda.so.1") << "not a library";
  const json list = devices("cuda", "LD_LIBRARY_PATH=drivers");
  EXPECT_TRUE(says(list[0]["reason"], "NVIDIA's driver is missing or broken"));
  EXPECT_EQ(list[1]["default"], true);
  fs::copy(UNUSABLE_OPENCL_DRIVER, drivers / "libcuda.so.1", fs::copy_options::overwrite_existing);
  const Outcome outcome = run("doctor --device cuda", "LD_LIBRARY_PATH=drivers");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(says(outcome.err, "libcuda.so.1 lacks cuInit"));
}

TEST_F(Cli, LoadsCudaOnlyWhenItCouldBeChosen) {
  EXPECT_FALSE(says(run("bench --small --device cpu copy", "LD_DEBUG=libs").err, "libcuda"));
  EXPECT_TRUE(says(run("bench --small copy", "LD_DEBUG=libs").err, "libcuda"));
}

TEST_F(Cli, SaysWhatOpenclLacks) {
  EXPECT_TRUE(says(devices("opencl")[0]["reason"], "no OpenCL driver"));
  std::ofstream(drivers / "libOpenCL.so.1") << "not a library";
  EXPECT_TRUE(says(devices("opencl", "LD_LIBRARY_PATH=drivers")[0]["reason"], "no OpenCL loader"));
}

TEST_F(Cli, UnusableOpenclPlatformsRemoveOnlyThemselves) {
  const char* manifests = std::getenv("OCL_ICD_VENDORS");
  ASSERT_TRUE(manifests) << "run this through ./dev test";
  fs::copy(manifests, drivers);
  std::ofstream(drivers / "unusable.icd") << UNUSABLE_OPENCL_DRIVER;
  const json list = devices("opencl");
  std::map<std::string, std::string> reasons;
  for (const json& device : list) {
    if (!device["usable"]) reasons[device["name"]] = device["reason"];
  }
  EXPECT_EQ(reasons.size(), 3) << list;
  EXPECT_TRUE(says(reasons["rusticl"], "RUSTICL_ENABLE"));
  EXPECT_TRUE(says(reasons["old card"], "has OpenCL 1.1 Mesa, and 1.2 is needed"));
  EXPECT_TRUE(says(reasons["Broken"], "clGetDeviceIDs failed"));
  EXPECT_EQ(list.back()["default"], true) << "the CPU beats a software driver";
  EXPECT_EQ(run("bench --small -d opencl matmul_f32_4096", "ANYDNN_DISABLE=tuning").status, 0);
}

TEST_F(Cli, LoadsOpenclOnlyWhenItCouldBeMeant) {
  add_good_driver();
  for (std::string device : {"cpu", "vulkan", "opencl"}) {
    Outcome outcome = run("bench --small -d " + device + " matmul_f32_4096", "LD_DEBUG=files");
    EXPECT_EQ(outcome.err.find("libOpenCL") != std::string::npos, device == "opencl") << device;
    // Linked into the process, SPIRV-Tools would replace the copies inside OpenCL drivers.
    EXPECT_FALSE(device == "cpu" && says(outcome.err, "libSPIRV-Tools"));
  }
}

TEST_F(Cli, NamesWhatIsWrong) {
  EXPECT_TRUE(says(run("doctor -d vulcan").err, "'vulcan' is unknown. Usable devices: cpu"));
  EXPECT_TRUE(says(run("doctor", "ANYDNN_DEVICE=vulkan:7").err, "ANYDNN_DEVICE 'vulkan:7'"));
  EXPECT_TRUE(says(run("devices", "ANYDNN_LIMITS=memory=lots").err, "memory=lots"));
  EXPECT_TRUE(says(run("bench dense_train nonsense").err, "no row 'nonsense'"));
  EXPECT_EQ(run("bench nonsense").status, 1);
  EXPECT_EQ(run("dance").status, 2);
  EXPECT_EQ(run("").status, 2);
  EXPECT_EQ(run("--help").status, 0);
}

TEST_F(Cli, DoctorPassesEachDevice) {
  add_good_driver();
  for (std::string device : {"cpu", "vulkan"}) {
    Outcome outcome = run("doctor --device " + device);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_TRUE(says(outcome.out, "48 of 48 checks passed"));
  }
}

TEST_F(Cli, DoctorReportsAFailureAndGoesOn) {
  Outcome outcome = run("doctor -d cpu", "ANYDNN_LIMITS=allocation=256K");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(says(outcome.out, "ANYDNN_LIMITS=allocation=256K"));
  EXPECT_TRUE(says(outcome.out, "transfers, float32: "));
  EXPECT_TRUE(says(outcome.out, "replay                  ok"));
}

TEST(Exam, MarksWrongAnswersWrong) {
  const Exam exam(Device("cpu"), DType::Float32);
  auto mark = [&](const Values& given, const Values& answer) {
    exam.expect("x", exam.tensor(given, {2}), answer);
  };
  mark({NAN, INFINITY}, {NAN, INFINITY});
  EXPECT_TRUE(raises(ErrorKind::Device, "element 1 is 2, expected 2.001",
                     [&] { mark({1, 2}, {1, 2.001}); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "element 0", [&] { mark({NAN, 2}, {1, 2}); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "element 0", [&] { mark({1, 2}, {NAN, 2}); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "element 1", [&] { mark({INFINITY, 2}, {INFINITY, 3}); }));
}

TEST_F(Cli, BenchPrintsOneJsonLinePerRow) {
  Outcome outcome = run("bench --json --small -d cpu matmul_f32_4096 Dense_Train");
  std::istringstream lines(outcome.out);
  for (const char* name : {"matmul_f32_4096", "dense_train"}) {
    std::string line;
    ASSERT_TRUE(std::getline(lines, line)) << outcome.err;
    json row = json::parse(line);
    EXPECT_EQ(row["workload"], name);
    EXPECT_EQ(row["device"], "cpu");
    EXPECT_GT(row["ms"], 0);
  }
  EXPECT_EQ(lines.peek(), EOF);
  EXPECT_TRUE(says(run("bench --list").out, "resnet50_train\n"));
}

TEST_F(Cli, TuningFillsTheCacheAndClearEmptiesIt) {
  add_good_driver();
  const std::string here = "ANYDNN_CACHE_DIR=.", tune = "tune --small -d vulkan matmul_f32_4096";
  EXPECT_TRUE(says(run("cache", here).out, ": 0 entries"));
  Outcome first = run(tune, here);
  EXPECT_EQ(first.status, 0) << first.err;
  EXPECT_FALSE(says(first.out, ": 0 kernels tuned"));
  EXPECT_TRUE(says(run(tune, here).out, ": 0 kernels tuned"));
  EXPECT_FALSE(says(run("cache", here).out, ": 0 entries"));
  EXPECT_TRUE(says(run("cache clear", here).out, ": 0 entries"));
  EXPECT_FALSE(fs::is_empty(drivers));
}

TEST_F(Cli, AnyProgramCanLeaveATrace) {
  add_good_driver();
  run("bench --small -d vulkan matmul_f32_4096", "ANYDNN_PROFILE=trace.json");
  json events = json::parse(contents_of(folder.path / "trace.json"))["traceEvents"];
  EXPECT_TRUE(std::ranges::any_of(events, [](const json& event) {
    return event["ph"] == "X" && event["dur"] > 0 && says(event["name"], "matmul");
  }));
}

TEST(Profile, CoversTheWorkBetweenItsStartAndStop) {
  for (Device device : {Device("cpu"), Device("vulkan")}) {
    Tensor x = ones({32, 32}, DType::Float32, device);
    Tensor before = matmul(x, x);
    Profile profile(device);
    Tensor during = matmul(before, x);
    profile.stop();
    EXPECT_EQ(matmul(during, x).to_vector<float>()[0], 32768);
    uint64_t products = 0;
    for (const KernelTime& kernel : profile.kernels())
      products += says(kernel.name, "matmul") ? kernel.launches : 0;
    EXPECT_EQ(products, 1) << profile.table();
    EXPECT_TRUE(says(profile.table(), "kernels on " + device.id()));
  }
}

}  // namespace
}  // namespace anydnn::cli
