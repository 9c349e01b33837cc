#include "runtime/matrix_check.h"

#include <bit>

#include "core/fail.h"
#include "core/settings.h"
#include "ir/builder.h"
#include "runtime/disk_cache.h"

namespace anydnn::runtime {
namespace {

using ir::Op;
using ir::Type;

constexpr std::string_view kCacheKind = "matrix-check";
constexpr int kWordBytes = 16;  // of the shared arrays that fragments are loaded from

/// The buffer holds A, B and then the result, 1 + A B, all row-major.
ir::Kernel product_kernel(const MatrixUnit& unit, int subgroup_size) {
  const int a_stride = 2 * unit.k / kWordBytes, b_stride = 2 * unit.n / kWordBytes;
  const int c_stride = 4 * unit.n / kWordBytes;
  const int b_start = unit.m * a_stride, c_start = b_start + unit.k * b_stride;
  const int end = c_start + unit.m * c_stride;

  ir::Builder b(subgroup_size, subgroup_size);
  b.set_matrix_shape({unit.m, unit.n, unit.k, unit.input == DType::BFloat16});
  ir::Value buffer = b.parameter(Type::Pointer, {ir::Argument::Kind::Buffer, 0});
  ir::Shared tiles = b.shared(Type::Words4, end);
  const uint64_t row_major = 2 * tiles.id();
  b.loop(b.thread_id(), c_start, subgroup_size,
         [&](ir::Value i) { tiles.store(i, b.load(buffer, i, kWordBytes, kWordBytes)); });
  b.barrier();
  ir::Value left = b.emit(Op::MatrixLoad, Type::MatrixA, {b.u32(0), b.u32(a_stride)}, row_major);
  ir::Value right =
      b.emit(Op::MatrixLoad, Type::MatrixB, {b.u32(b_start), b.u32(b_stride)}, row_major);
  ir::Value ones = b.emit(Op::MatrixFill, Type::MatrixC, {b.f32(1)});
  ir::Value result = b.emit(Op::MatrixMultiplyAdd, Type::MatrixC, {left, right, ones});
  b.emit(Op::MatrixStore, Type::Void, {b.u32(c_start), b.u32(c_stride), result}, row_major);
  b.barrier();
  b.loop(b.thread_id() + c_start, end, subgroup_size,
         [&](ir::Value i) { b.store(buffer, i, kWordBytes, kWordBytes, tiles.load(i)); });
  return b.finish();
}

/// Small and positive, so that both 16-bit types hold it and its products exactly.
float input_at(int position) { return static_cast<float>(1 + position * position % 13); }

uint16_t narrowed(float value, DType type) {
  const auto bits = std::bit_cast<uint32_t>(value);
  constexpr uint32_t kBiasDifference = (127 - 15) << 10;
  return type == DType::BFloat16 ? bits >> 16 : (bits >> 13) - kBiasDifference;
}

bool multiplies(Gpu& gpu, const MatrixUnit& unit, const CompiledKernel* kernel) {
  const auto [type, m, n, k] = unit;
  std::vector<uint16_t> inputs(m * k + k * n);
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = narrowed(input_at(i), type);
  std::vector<float> expected(m * n, 1), result(m * n);
  for (int i = 0; i < m * n; ++i) {
    for (int j = 0; j < k; ++j)
      expected[i] += input_at(i / n * k + j) * input_at(m * k + j * n + i % n);
  }

  const auto input_bytes = std::as_bytes(std::span(inputs));
  std::unique_ptr<Memory> memory = gpu.allocate(input_bytes.size() + result.size() * sizeof(float));
  if (!memory) fail(ErrorKind::OutOfMemory, "{} has no free memory", gpu.info().id);
  const Address start{memory.get()};
  gpu.upload(start, input_bytes);
  gpu.time(*gpu.record({{.kernel = kernel, .arguments = {{ir::Argument::Kind::Buffer, 0}}}}),
           {{&start, 1}});
  gpu.download(start + input_bytes.size(), std::as_writable_bytes(std::span(result)));
  return result == expected;
}

}  // namespace

std::vector<MatrixUnit> working_matrix_units(Gpu& gpu) {
  const Capabilities& can = gpu.capabilities();
  if (can.matrix_layout != MatrixLayout::Opaque) return can.matrix_units;
  const Digest key = digest_of(gpu.identity());
  if (can.matrix_units.empty() || read_cache(kCacheKind, key)) return can.matrix_units;

  std::vector<ir::Kernel> kernels(can.matrix_units.size());
  std::vector<const ir::Kernel*> pointers;
  for (size_t i = 0; i < kernels.size(); ++i) {
    kernels[i] = product_kernel(can.matrix_units[i], can.subgroup_size);
    pointers.push_back(&kernels[i]);
  }
  std::string refusal;
  std::vector<const CompiledKernel*> compiled = gpu.compile(pointers, refusal);

  std::vector<MatrixUnit> working;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const MatrixUnit& unit = can.matrix_units[i];
    if (compiled[i] && multiplies(gpu, unit, compiled[i])) {
      working.push_back(unit);
    } else {
      log(LogLevel::Warning,
          text("{}: not using the {}x{}x{} {} matrix unit: {}", gpu.info().id, unit.m, unit.n,
               unit.k, unit.input, compiled[i] ? "it multiplies wrongly" : refusal));
    }
  }
  if (working.size() == kernels.size()) write_cache(kCacheKind, key, "passed");
  return working;
}

}  // namespace anydnn::runtime
