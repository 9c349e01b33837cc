#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "anydnn/anydnn.hpp"

namespace anydnn {

/// Passes if `action` throws an Error whose message has `part` in it.
testing::AssertionResult refuses(const std::function<void()>& action, const std::string& part);
#define EXPECT_REFUSES(statement, part) EXPECT_TRUE(refuses([&] { statement; }, part))

/// The largest difference between elements; infinite if one is NaN or the sizes differ.
double distance(const std::vector<double>& a, const std::vector<double>& b);
double distance(const Tensor& a, const Tensor& b);
std::vector<double> values_of(const Tensor& tensor);

/// Every tensor's type, shape and bytes, to compare states exactly.
Metadata snapshot(const StateDict& state);

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& bytes);

/// A test with an empty folder of its own.
class FolderTest : public testing::Test {
 protected:
  FolderTest();
  ~FolderTest() override;

  std::string path(const std::string& name) const { return folder + "/" + name; }
  int count_files() const;

  std::string folder;
};

}  // namespace anydnn
