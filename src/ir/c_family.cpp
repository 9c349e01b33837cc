#include "ir/c_family.h"

#include "core/fail.h"

namespace anydnn::ir {
namespace {

const char* function_name(Op op, Type type) {
  const bool real = is_float(type);
  switch (op) {
    case Op::Min: return real ? "fmin" : "min";
    case Op::Max: return real ? "fmax" : "max";
    case Op::Abs: return real ? "fabs" : nullptr;
    case Op::Floor: return "floor";
    case Op::Ceil: return "ceil";
    case Op::Trunc: return "trunc";
    case Op::RoundEven: return "rint";
    case Op::Sqrt: return "sqrt";
    case Op::Rsqrt: return "rsqrt";
    case Op::Exp2: return "exp2";
    case Op::IsNan: return "isnan";
    case Op::Fma: return "fma";
    default: return nullptr;
  }
}

const char* word_name(const Instruction& access) {
  switch (access.immediate & 0xFF) {
    case 1: return "uchar";
    case 2: return "ushort";
    case 4: return "uint";
    case 8: return "uint2";
    default: return "uint4";
  }
}

Type unsigned_like(Type type) { return size_of(type) == 4 ? Type::U32 : Type::U64; }

}  // namespace

std::string CFamily::spell(const Instruction& instruction,
                           std::span<const std::string> args) const {
  const Type type = instruction.type;
  if (const char* name = function_name(instruction.op, type)) return call(name, args);
  switch (instruction.op) {
    case Op::Constant: return constant(type, instruction.immediate);
    case Op::Parameter: return text("p{}", instruction.immediate);
    case Op::Convert: return text("({}){}", type_name(type), args[0]);
    case Op::Bitcast: return bitcast(args[0], type_of(instruction, 0), type);
    case Op::Word:
      if (type == Type::Words4) return args[0] + (instruction.immediate == 0 ? ".lo" : ".hi");
      return text("{}.{}", args[0], "xyzw"[instruction.immediate]);
    case Op::LaneLoad: return narrow_shared(instruction, args[0]);
    case Op::LaneStore: return narrow_shared(instruction, args[0]) + " = " + args[1];
    case Op::Load: return "*" + address(instruction, args, word_name(instruction));
    case Op::Store:
      return text("*{} = {}", address(instruction, args, word_name(instruction)), args[2]);
    default:
      if (type == Type::I32 || type == Type::I64) return wrapping(instruction, args);
      return instruction.op == Op::Abs ? args[0] : "";
  }
}

std::string CFamily::address(const Instruction& instruction, std::span<const std::string> args,
                             std::string_view word) const {
  return text("({}{}*)({} + ({}){} * {})", buffer_space_, word, args[0], type_name(Type::U64),
              args[1], instruction.immediate >> 8 & 0xFF);
}

std::string CFamily::narrow_shared(const Instruction& instruction, const std::string& index) const {
  return text("(({}{}*)shared{})[{}]", shared_space_, word_name(instruction),
              instruction.immediate >> 8, index);
}

std::string CFamily::constant(Type type, uint64_t bits) const {
  switch (type) {
    case Type::Bool: return bits != 0 ? "true" : "false";
    case Type::U32: return text("{}u", bits);
    case Type::U64: return text("(({}){}ul)", type_name(type), bits);
    default: return bitcast(constant(unsigned_like(type), bits), unsigned_like(type), type);
  }
}

/// Signed overflow is undefined in C, so these go by way of the unsigned type.
std::string CFamily::wrapping(const Instruction& instruction,
                              std::span<const std::string> args) const {
  const std::string type = type_name(instruction.type);
  const std::string raw = type_name(unsigned_like(instruction.type));
  auto binary = [&](const char* symbol) {
    return text("({0})(({1}){2} {3} ({1}){4})", type, raw, args[0], symbol, args[1]);
  };
  switch (instruction.op) {
    case Op::Add: return binary("+");
    case Op::Sub: return binary("-");
    case Op::Mul: return binary("*");
    case Op::ShiftLeft: return binary("<<");
    case Op::Neg: return text("({})-({}){}", type, raw, args[0]);
    case Op::Abs: return text("{2} < 0 ? ({0})-({1}){2} : {2}", type, raw, args[0]);
    default: return {};
  }
}

}  // namespace anydnn::ir
