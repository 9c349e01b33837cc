#include "ir/verify.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn::ir {
namespace {

bool opens_block(Op op) { return op == Op::If || op == Op::Loop || op == Op::MatrixEach; }

bool is_scalar(Type type) { return type >= Type::Bool && type <= Type::F64; }

bool types_agree(const Kernel& kernel, const Instruction& instruction) {
  auto arg = [&](int i) { return kernel.body[instruction.args[i]].type; };
  const Type type = instruction.type;
  const int bytes = static_cast<int>(instruction.immediate & 0xFF);
  switch (instruction.op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Min:
    case Op::Max: return is_scalar(type) && type != Type::Bool && arg(0) == type && arg(1) == type;
    case Op::Div: return is_float(type) || type == Type::U32 || type == Type::U64;
    case Op::Rem: return type == Type::U32 || type == Type::U64;
    case Op::MulHigh: return type == Type::U32;
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Not: return is_scalar(type) && !is_float(type);
    case Op::ShiftLeft:
    case Op::ShiftRight: return !is_float(type) && arg(1) == Type::U32;
    case Op::Less:
    case Op::LessEqual: return arg(0) == arg(1) && arg(0) != Type::Bool;
    case Op::Exp2: return type == Type::F32;
    case Op::Fma: return is_float(type);
    case Op::Select:
    case Op::If: return arg(0) == Type::Bool;
    case Op::Convert: return is_scalar(type) && is_scalar(arg(0));
    case Op::Bitcast: return size_of(type) == size_of(arg(0));
    case Op::PackHalves:
    case Op::PackBfloats: return arg(0) == Type::F32 && arg(1) == Type::F32;
    case Op::UnpackHalf: return arg(0) == Type::U32;
    case Op::MakeWords:
      return arg(0) == arg(1) && arg(0) == (type == Type::Words8 ? Type::Words4 : Type::U32);
    case Op::Store:
      if (size_of(arg(2)) != std::max(bytes, 4) || (bytes <= 4 && arg(2) != Type::U32))
        return false;
      [[fallthrough]];
    case Op::Load:
    case Op::StartCopy:
    case Op::AtomicAdd:
    case Op::AtomicCompareSwap: return arg(0) == Type::Pointer && arg(1) == Type::U32;
    case Op::SharedStore: return arg(1) == kernel.shared[instruction.immediate].element;
    case Op::ShuffleXor: return instruction.immediate < kernel.subgroup_size;
    case Op::SubgroupAny:
    case Op::SubgroupBarrier:
    case Op::LaneMultiplyAdd:
    case Op::LaneLoadBlocks:
    case Op::MatrixMultiplyAdd: return kernel.subgroup_size > 0;
    default: return true;
  }
}

void check_types_and_scopes(const Kernel& kernel) {
  std::vector<bool> visible(kernel.body.size());
  std::vector<int> starts;  // of the open blocks
  for (int id = 0; id < kernel.body.size(); ++id) {
    const Instruction& instruction = kernel.body[id];
    for (int arg : instruction.args) {
      ensure(arg < id && (arg < 0 || visible[arg] || is_global(kernel.body[arg].op)),
             "instruction {} of a kernel uses a value outside its block", id);
    }
    ensure(types_agree(kernel, instruction), "instruction {} of a kernel (op {}) has wrong types",
           id, static_cast<int>(instruction.op));
    if (instruction.op == Op::Else || instruction.op == Op::End) {
      ensure(!starts.empty(), "a kernel closes a block that is not open");
      std::fill(visible.begin() + starts.back(), visible.begin() + id, false);
      if (instruction.op == Op::End) starts.pop_back();
    }
    if (opens_block(instruction.op)) starts.push_back(id);
    visible[id] = true;
  }
  ensure(starts.empty(), "a kernel leaves a block open");
}

/// One pass of finding what may differ between threads. Returns whether it learnt something that
/// affects earlier instructions.
bool spread_divergence(const Kernel& kernel, std::vector<bool>& diverges) {
  bool changed = false;
  auto mark = [&](int id) {
    changed |= !diverges[id];
    diverges[id] = true;
  };
  std::vector<int> open;
  for (int id = 0; id < kernel.body.size(); ++id) {
    const auto& [immediate, args, op, type, unused] = kernel.body[id];
    const bool in_branch = std::ranges::any_of(open, [&](int start) { return diverges[start]; });
    if (op == Op::ThreadId || op == Op::AtomicCompareSwap || op == Op::MatrixEach ||
        op == Op::LaneMultiplyAdd || op == Op::LaneLoadBlocks ||
        std::ranges::any_of(args, [&](int arg) { return arg >= 0 && diverges[arg]; })) {
      diverges[id] = true;
    }
    if (op == Op::Set && (diverges[id] || in_branch)) mark(args[0]);
    if (op == Op::Break) {
      auto loop = std::find_if(open.rbegin(), open.rend(),
                               [&](int start) { return kernel.body[start].op == Op::Loop; });
      ensure(loop != open.rend(), "a kernel breaks outside a loop");
      if (in_branch) mark(*loop);
    }
    ensure(op != Op::Barrier || !in_branch, "a kernel has a barrier that some threads may skip");
    if (opens_block(op)) open.push_back(id);
    if (op == Op::End) open.pop_back();
  }
  return changed;
}

}  // namespace

void verify(const Kernel& kernel) {
  ensure(kernel.subgroup_size == 0 || kernel.threads % kernel.subgroup_size == 0,
         "{} threads do not fill subgroups of {}", kernel.threads, kernel.subgroup_size);
  check_types_and_scopes(kernel);
  std::vector<bool> diverges(kernel.body.size());
  while (spread_divergence(kernel, diverges)) {
  }
}

}  // namespace anydnn::ir
