// docs/targets.md says where these numbers come from.
#include "kernels/families.h"

namespace anydnn::kernels {
namespace {

// Products: {m, n, depth, teams_m, teams_n, buffers}.

constexpr GemmConfig kPlainGemm[] = {
    {128, 128, 16, 4, 2, 2}, {128, 128, 8, 4, 2, 1}, {128, 64, 16, 4, 1, 2}, {64, 128, 16, 2, 2, 2},
    {128, 64, 16, 4, 2, 1},  {64, 64, 16, 2, 2, 2},  {64, 64, 32, 4, 2, 2},  {128, 32, 16, 4, 1, 1},
    {32, 64, 32, 2, 2, 1},   {32, 32, 32, 2, 1, 2},  {32, 32, 8, 2, 1, 1}};

constexpr GemmConfig kMatrixGemm[] = {
    {128, 256, 48, 2, 4, 1}, {256, 128, 48, 4, 2, 1}, {128, 256, 32, 2, 4, 1},
    {256, 128, 32, 4, 2, 1}, {128, 192, 64, 2, 4, 1}, {192, 128, 64, 4, 2, 1},
    {128, 128, 64, 2, 2, 1}, {128, 128, 64, 2, 4, 1}, {256, 64, 64, 4, 1, 1},
    {64, 256, 64, 1, 4, 1},  {128, 64, 64, 2, 2, 1},  {128, 64, 32, 4, 1, 1},
    {64, 128, 64, 2, 2, 1},  {64, 64, 64, 2, 2, 2},   {64, 64, 32, 2, 2, 1},
    {128, 32, 32, 4, 1, 2},  {32, 128, 32, 1, 4, 2},  {32, 64, 64, 2, 2, 2},
    {32, 32, 128, 2, 2, 1},  {32, 32, 32, 2, 2, 2},   {128, 256, 64, 2, 4, 2}};

constexpr GemmConfig kNvidiaPlainGemm[] = {{128, 128, 32, 4, 2, 1},
                                           {128, 128, 8, 2, 2, 1},
                                           {256, 128, 8, 4, 2, 1},
                                           {256, 128, 16, 4, 2, 3}};
constexpr GemmConfig kNvidiaMatrixGemm[] = {{128, 128, 32, 2, 2, 2},
                                            {128, 128, 32, 2, 2, 1},
                                            {128, 256, 64, 2, 4, 3},
                                            {64, 64, 64, 2, 2, 4},
                                            {32, 64, 64, 2, 2, 4}};
constexpr GemmConfig kNvidiaFavourites[] = {{128, 128, 64, 2, 2, 1}, {128, 64, 64, 2, 2, 1}};

// A thread has 8 by 8 results in the first seven, half as many in the next five, and then 4 by 4.
// Each shape comes in several depths, since a deeper block waits in more registers.
constexpr GemmConfig kLeanPlainGemm[] = {
    {128, 128, 16, 4, 2, 2}, {128, 128, 16, 4, 2, 1}, {128, 128, 8, 4, 2, 2},
    {128, 64, 16, 4, 1, 1},  {128, 64, 8, 4, 1, 2},   {64, 128, 16, 2, 2, 1},
    {64, 128, 8, 2, 2, 2},   {128, 64, 16, 4, 2, 2},  {128, 64, 8, 4, 2, 2},
    {64, 128, 16, 4, 2, 2},  {64, 64, 16, 2, 2, 1},   {128, 32, 16, 4, 1, 1},
    {64, 64, 32, 4, 2, 1},   {64, 64, 16, 4, 2, 2},   {64, 64, 8, 4, 2, 2},
    {128, 32, 16, 8, 1, 1},  {32, 64, 32, 2, 2, 1},   {32, 64, 16, 2, 2, 1},
    {32, 32, 16, 2, 1, 1},   {32, 32, 8, 2, 1, 1}};

constexpr GemmConfig kLeanMatrixGemm[] = {
    {256, 128, 32, 4, 2, 1}, {128, 128, 32, 2, 2, 1}, {128, 128, 64, 2, 4, 1},
    {128, 128, 32, 2, 4, 1}, {128, 128, 32, 4, 4, 1}, {128, 128, 32, 4, 8, 1},
    {128, 128, 32, 8, 8, 1}, {128, 64, 32, 8, 4, 1},  {128, 64, 32, 2, 2, 1},
    {128, 64, 64, 4, 2, 1},  {128, 64, 32, 4, 2, 1},  {128, 64, 32, 4, 4, 1},
    {64, 128, 32, 2, 2, 1},  {64, 128, 32, 2, 4, 1},  {64, 64, 64, 2, 2, 1},
    {64, 64, 32, 2, 2, 1},   {64, 64, 32, 4, 4, 1},   {128, 32, 32, 4, 1, 1},
    {128, 32, 32, 8, 2, 1},  {32, 64, 64, 2, 4, 1},   {32, 32, 64, 2, 2, 1},
    {32, 32, 32, 2, 2, 1},   {32, 32, 16, 2, 2, 1}};

// Attention: {teams, team_rows, streamed_rows, holds_own, 0, team_threads}.

constexpr AttentionConfig kPlainAttention[] = {{4, 16, 32}, {2, 16, 32}, {1, 16, 32}};
constexpr AttentionConfig kLeanPlainAttention[] = {{8, 16, 32},
                                                   {4, 16, 32},
                                                   {4, 16, 32, 0, 0, 64},
                                                   {4, 16, 32, 0, 0, 128},
                                                   {2, 16, 32, 0, 0, 64},
                                                   {2, 16, 32, 0, 0, 128},
                                                   {1, 16, 32, 0, 0, 128},
                                                   {1, 16, 32, 0, 0, 64},
                                                   {1, 16, 32}};

constexpr AttentionConfig kMatrixAttention[] = {
    {4, 32, 32, 1}, {4, 32, 32}, {4, 16, 32, 1}, {8, 16, 128, 1}, {8, 16, 64, 1}, {4, 16, 64, 1},
    {8, 16, 32, 1}, {8, 16, 64}, {4, 16, 32},    {2, 16, 32},     {2, 16, 16},    {1, 16, 16}};
constexpr AttentionConfig kLeanMatrixAttention[] = {
    {8, 16, 64, 1}, {4, 16, 64, 1}, {8, 16, 32, 1}, {4, 16, 32, 1}, {8, 16, 16, 1},
    {8, 16, 32},    {4, 16, 32},    {8, 16, 16},    {4, 16, 16},    {16, 8, 16},
    {8, 8, 16},     {2, 16, 16},    {1, 16, 16}};

// The starts of a family whose tiles are chosen by its budgets.

Start plain(double rate, int registers, int shared_bytes, int fewest_threads) {
  return {kLeanPlainGemm, kLeanPlainAttention, rate, registers, shared_bytes, fewest_threads};
}
Start matrix(double rate, int registers, int shared_bytes, int fewest_threads) {
  return {kLeanMatrixGemm, kLeanMatrixAttention, rate, registers, shared_bytes, fewest_threads};
}

/// AMD's compiler loads all arguments at once, into about 100 scalar registers.
Family amd(PlainOrder order, const Start& plain, const Start& matrix_units) {
  return {order, plain, matrix_units, false, 320};
}

}  // namespace

Family family_of(const Capabilities& capabilities) {
  using enum PlainOrder;
  const Start any_plain{kPlainGemm, kPlainAttention, 128};
  const Start any_matrix{kMatrixGemm, kMatrixAttention, 2048};
  switch (capabilities.family) {
    case ChipFamily::Other: break;
    case ChipFamily::Nvidia: {
      Family nvidia{Unrolled, any_plain, any_matrix};
      nvidia.plain.more_gemm = kNvidiaPlainGemm;
      nvidia.matrix_units.more_gemm = kNvidiaMatrixGemm;
      nvidia.matrix_units.favourites = kNvidiaFavourites;
      return nvidia;
    }
    case ChipFamily::Polaris:
    case ChipFamily::Vega: return amd(Fenced, plain(64, 128, 128, 256), any_matrix);
    case ChipFamily::Rdna2: return amd(Streamed, plain(64, 168, 168, 128), any_matrix);
    case ChipFamily::Rdna3:
      return amd(Streamed, plain(128, 168, 168, 128), matrix(256, 184, 168, 128));
    case ChipFamily::Cdna:
      return amd(Streamed, plain(128, 168, 128, 256), matrix(512, 224, 128, 256));
    case ChipFamily::Intel:
      return {Streamed, plain(64, 116, 128, 128), matrix(1024, 128, 128, 128), true};
    case ChipFamily::Apple:
      return {Streamed, plain(128, 128, 128, 256), matrix(128, 128, 128, 256)};
    case ChipFamily::Mali: return {Streamed, plain(32, 64, 72, 128), matrix(64, 64, 128, 128)};
  }
  return {Looped, any_plain, any_matrix};
}

Start start_of(const Capabilities& capabilities, bool matrix_units) {
  const Family family = family_of(capabilities);
  return matrix_units ? family.matrix_units : family.plain;
}

TileFormat format_of(const Capabilities& capabilities, bool matrix_units, DType type) {
  if (matrix_units) return *TileFormat::on_matrix_units(type, capabilities);
  TileFormat format = TileFormat::plain(type);
  const Family family = family_of(capabilities);
  format.fenced = family.order == PlainOrder::Fenced;
  format.streamed = format.fenced || family.order == PlainOrder::Streamed;
  format.pinned = !family.narrows_subgroups;
  return format;
}

}  // namespace anydnn::kernels
