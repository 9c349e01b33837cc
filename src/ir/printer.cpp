#include "ir/printer.h"

#include "core/fail.h"

namespace anydnn::ir {
namespace {

const char* infix(Op op, Type type) {
  const bool logical = type == Type::Bool;
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div: return "/";
    case Op::Rem: return "%";
    case Op::And: return logical ? "&&" : "&";
    case Op::Or: return logical ? "||" : "|";
    case Op::Xor: return logical ? "!=" : "^";
    case Op::ShiftLeft: return "<<";
    case Op::ShiftRight: return ">>";
    case Op::Equal: return "==";
    case Op::NotEqual: return "!=";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    case Op::Set: return "=";
    default: return nullptr;
  }
}

std::string spell_common(const Instruction& instruction, std::span<const std::string> args) {
  if (const char* symbol = infix(instruction.op, instruction.type)) {
    return text("{} {} {}", args[0], symbol, args[1]);
  }
  switch (instruction.op) {
    case Op::Neg: return "-" + args[0];
    case Op::Not: return (instruction.type == Type::Bool ? "!" : "~") + args[0];
    case Op::Select: return text("{} ? {} : {}", args[0], args[1], args[2]);
    case Op::Variable:
    case Op::Get: return args[0];
    case Op::SharedLoad: return text("shared{}[{}]", instruction.immediate, args[0]);
    case Op::SharedStore: return text("shared{}[{}] = {}", instruction.immediate, args[0], args[1]);
    case Op::Break: return "break";
    default:
      fail(ErrorKind::Internal, "a dialect cannot spell op {}", static_cast<int>(instruction.op));
  }
}

}  // namespace

Dialect::Dialect(const Kernel& kernel) : kernel_(kernel) {
  for (const Instruction& instruction : kernel.body) {
    used_ops_[static_cast<int>(instruction.op)] = true;
    used_types_[static_cast<int>(instruction.type)] = true;
  }
}

const char* exact_name(const Instruction& instruction) {
  if (instruction.immediate == 0) return nullptr;
  switch (instruction.op) {
    case Op::Add: return "exact_add";
    case Op::Sub: return "exact_sub";
    case Op::Mul: return "exact_mul";
    case Op::Fma: return "exact_fma";
    default: return nullptr;
  }
}

std::string call(const std::string& function, std::span<const std::string> args) {
  std::string result = function + "(";
  for (const std::string& arg : args) result += (&arg == args.data() ? "" : ", ") + arg;
  return result + ")";
}

std::string print(const Kernel& kernel, const Dialect& dialect) {
  std::string source = dialect.preamble();
  std::vector<std::string> names, args;
  int depth = 1;
  auto line = [&](const std::string& content) {
    if (content.front() == '}') --depth;
    source.append(2 * depth, ' ').append(content).push_back('\n');
    if (content.back() == '{') ++depth;
  };
  for (const Instruction& instruction : kernel.body) {
    args.clear();
    for (int arg : instruction.args) {
      if (arg >= 0) args.push_back(names[arg]);
    }
    std::string spelling = dialect.spell(instruction, args);
    if (is_global(instruction.op)) {
      names.push_back(std::move(spelling));
      continue;
    }
    const std::string& name = names.emplace_back("v" + std::to_string(names.size()));
    const std::string type = dialect.type_name(instruction.type);
    switch (instruction.op) {
      case Op::If: line(text("if ({}) {{", args[0])); break;
      case Op::Else: line("} else {"); break;
      case Op::End: line("}"); break;
      case Op::Loop:
        line(text("{5}for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", type, name, args[0], args[1],
                  args[2], spelling));
        break;
      case Op::MatrixEach:
        line(text("UNROLL for (int {0} = 0; {0} < {1}; ++{0}) {{", name, spelling));
        break;
      default:
        if (spelling.empty()) spelling = spell_common(instruction, args);
        line(instruction.type == Type::Void ? spelling + ";"
                                            : text("{} {} = {};", type, name, spelling));
    }
  }
  return source + "}\n";
}

}  // namespace anydnn::ir
