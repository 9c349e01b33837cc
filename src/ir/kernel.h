// The kernel language in its recorded form: a flat list of instructions with structured control
// flow. Kernels are written with ir/builder.h, and printed by ir/printer.h.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/hash.h"

namespace anydnn::ir {

enum class Type : uint8_t {
  Void,
  Bool,
  I32,
  U32,
  I64,
  U64,
  F32,
  F64,
  // Raw memory: two, four and eight 32-bit words. Only matrix instructions take eight.
  Words2,
  Words4,
  Words8,
  // A buffer, and one subgroup's fragments of a matrix-unit product (see Kernel::matrix).
  Pointer,
  MatrixA,
  MatrixB,
  MatrixC,
};

enum class Op : uint8_t {
  Constant,   // `immediate` holds the bits
  Parameter,  // `immediate` is its position
  GroupId,
  ThreadId,
  // Arithmetic on scalars of one type. Comparisons give Bool; shift counts are U32. A nonzero
  // `immediate` asks for a float operation as written: no contraction or reassociation.
  Add,
  Sub,
  Mul,
  Div,  // integers: unsigned only
  Rem,
  MulHigh,
  Min,  // floats: unspecified for NaN
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Neg,
  Not,
  Abs,
  Floor,
  Ceil,
  Trunc,
  RoundEven,
  Sqrt,
  Rsqrt,
  Exp2,  // F32, at the driver's accuracy
  IsNan,
  Fma,
  Select,
  Convert,
  Bitcast,
  PackHalves,   // two F32 to a U32, rounding to nearest even; needs Capabilities::fp16
  PackBfloats,  // likewise; needs Capabilities::bf16
  UnpackHalf,   // half number `immediate` of a U32
  MakeWords,    // a Words8 is made of two Words4
  Word,         // part number `immediate`
  // Mutable variables.
  Variable,
  Get,
  Set,
  // Buffers: (pointer, index[, value]). `immediate` is the size of the access, and in its second
  // byte that of the unit that the index counts.
  Load,
  Store,
  AtomicAdd,
  AtomicCompareSwap,
  // Shared arrays: (index[, value]). `immediate` is the array.
  SharedLoad,
  SharedStore,
  Barrier,  // with `immediate` 1, it orders the workgroup's accesses to buffers too
  SubgroupBarrier,
  ShuffleXor,
  SubgroupAny,  // whether a Bool holds in any thread of the subgroup
  // Control flow. Loop(first, end, step) is its own counter; see Builder::loop() for `immediate`.
  If,
  Else,
  Loop,
  Break,
  End,
  // Matrix units. Loads and stores take (index, stride) in a shared array of Words4; `immediate` is
  // twice the array, plus one for column-major.
  MatrixFill,
  MatrixLoad,
  MatrixStore,
  MatrixMultiplyAdd,
  MatrixEach,  // a loop over the elements that this thread holds of a MatrixC
  MatrixElement,
  MatrixSetElement,
  MatrixToInput,  // these need Capabilities::matrix_row_operations
  MatrixRowMax,
  MatrixRowSum,
  // Matrix units with a known Capabilities::matrix_layout. Their operands are plain words.
  LaneMultiplyAdd,  // (left, right, sum): one instruction, on this thread's words of each
  // Loads four 8 by 8 blocks of halves as the words of a Words4: (index), where thread 8 * i + j
  // names row j of block i. `immediate` is twice the array, plus one to transpose each block.
  LaneLoadBlocks,
  // As SharedLoad and SharedStore, of a narrower value, whose size the index counts in. `immediate`
  // is that size, and in its second byte the array.
  LaneLoad,
  LaneStore,
  // With Capabilities::async_copies. StartCopy(pointer, index, shared index, condition) copies a
  // Words4, or zeros without reading. `immediate` is as for Load, and in its third byte the array.
  StartCopy,
  CloseCopies,  // makes a batch of the copies that this thread has started
  AwaitCopies,  // waits for all but its newest `immediate` batches
};

struct Instruction {
  uint64_t immediate = 0;
  std::array<int32_t, 4> args = {-1, -1, -1, -1};  // earlier instructions
  Op op = Op::Constant;
  Type type = Type::Void;
  std::array<uint8_t, 6> unused = {};  // so that the bytes can be hashed
};

struct SharedArray {
  Type element = Type::U32;
  uint32_t count = 0;
};

struct MatrixShape {
  int m = 0, n = 0, k = 0;
  bool bfloat = false;  // inputs are bfloat16, not float16
};

struct Kernel {
  int threads = 1;        // per workgroup, on one axis
  int subgroup_size = 0;  // if nonzero, it must run in full subgroups of this width
  MatrixShape matrix;
  std::vector<Type> parameters;  // Pointer, or a scalar type other than Bool
  std::vector<SharedArray> shared;
  std::vector<Instruction> body;
  Digest digest;  // of all the above

  int shared_bytes() const;
};

/// What a launch passes for one parameter.
struct Argument {
  enum class Kind : uint8_t {
    Literal,  // `value` holds the bits, in its low end
    Scalar,   // the run's scalar number `slot`
    Buffer,   // the run's buffer number `slot`, plus `value` bytes
  };
  Kind kind = Kind::Literal;
  int slot = 0;
  uint64_t value = 0;
};

int size_of(Type type);
constexpr bool is_float(Type type) { return type == Type::F32 || type == Type::F64; }

/// Whether its value is the same, and visible, in every block.
constexpr bool is_global(Op op) { return op <= Op::ThreadId; }

}  // namespace anydnn::ir
