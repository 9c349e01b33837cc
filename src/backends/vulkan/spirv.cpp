#include "backends/vulkan/spirv.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include "core/fail.h"

namespace anydnn::vulkan {

std::vector<uint32_t> to_spirv(const std::string& source) {
  static const bool initialised = glslang::InitializeProcess();
  ensure(initialised, "glslang did not start");

  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const char* characters = source.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&characters, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  bool newer = source.find("GL_NV_cooperative_matrix2") != source.npos;
  shader.setEnvClient(glslang::EShClientVulkan,
                      newer ? glslang::EShTargetVulkan_1_3 : glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv,
                      newer ? glslang::EShTargetSpv_1_6 : glslang::EShTargetSpv_1_5);
  if (!shader.parse(GetDefaultResources(), 460, false, kRules)) {
    fail(ErrorKind::Internal, "glslang refused a kernel: {}", shader.getInfoLog());
  }
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(kRules)) {
    fail(ErrorKind::Internal, "glslang could not link a kernel: {}", program.getInfoLog());
  }

  // No optimiser: drivers run their own, and this one would only add to the wait.
  glslang::SpvOptions options{.disableOptimizer = true};
  spv::SpvBuildLogger problems;
  std::vector<uint32_t> words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words, &problems, &options);
  ensure(!words.empty(), "glslang made no SPIR-V: {}", problems.getAllMessages());
  return words;
}

std::string spirv_compiler() {
  glslang::Version version = glslang::GetVersion();
  return text("glslang {}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace anydnn::vulkan
