#include "targets/amd_code.h"

#include <gtest/gtest.h>

namespace anydnn::targets {
namespace {

TEST(AmdCode, ALoopIsCountedWhereverItsBlocksLie) {
  Figures figures;
  count_instructions(
      "\tv_fma_f32 v0, v1, v2, v0\n"  // before the loop
      "\ts_branch head\n"
      "latch:\n"
      "\ts_cbranch_scc1 exit\n"
      "head:\n"
      "\tv_mac_f32_e32 v0, v1, v2\n"
      "\tv_mad_u32_u24 v3, v3, 4, v4\n"
      "\ts_cbranch_scc0 aside\n"
      "\ts_branch latch\n"
      "exit:\n"
      "\tv_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]\n"
      "\ts_endpgm\n"
      "aside:\n"
      "\tv_mad_f32 v0, v1, v2, v0\n"
      "\ts_branch latch\n",
      figures);
  EXPECT_EQ(figures.loop_instructions, 7);
  EXPECT_EQ(figures.loop_multiply_adds, 2);
  EXPECT_EQ(figures.matrix_instructions, 1);
}

}  // namespace
}  // namespace anydnn::targets
