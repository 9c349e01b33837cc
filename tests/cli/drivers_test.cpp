// Drivers that are missing, broken or too old.
#include "cli/fixture.h"

namespace anydnn::cli {
namespace {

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

TEST_F(Cli, SaysWhatVulkanLacks) {
  std::ofstream(drivers / "libvulkan.so.1") << "not a library";
  const json list = devices("vulkan", "LD_LIBRARY_PATH=drivers");
  EXPECT_TRUE(says(list[0]["reason"], "no Vulkan loader"));
  EXPECT_TRUE(says(list[0]["reason"], "libvulkan1"));
  EXPECT_EQ(list[1]["default"], true);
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
  add_opencl_driver();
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

}  // namespace
}  // namespace anydnn::cli
