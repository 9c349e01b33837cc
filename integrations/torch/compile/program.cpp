// Replays a graph of ATen operations that torch.compile captured, without Python between them.
// anydnn/torch/_replay.py writes the programs. Fusion is the tape's work, as it is for eager code.
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/custom_class.h>
#include <torch/library.h>

namespace anydnn_torch {
namespace {

using c10::IValue;
using c10::TypeKind;
using torch::jit::Stack;
using Registers = std::vector<int64_t>;
using Tensors = std::vector<std::optional<at::Tensor>>;
using Numbers = std::vector<c10::Scalar>;

c10::TypePtr without_optional(const c10::TypePtr& type) {
  return type->kind() == TypeKind::OptionalType ? type->containedType(0) : type;
}

/// What Python's argument parser would make of `value` for a parameter of that type.
IValue converted(IValue value, TypeKind wanted) {
  if (wanted == TypeKind::TensorType && value.isScalar()) {
    return at::native::wrapped_scalar_tensor(value.toScalar());
  }
  if (wanted == TypeKind::FloatType && value.isInt()) return static_cast<double>(value.toInt());
  return value;
}

/// An argument of a step: a constant, a register, or a list of those.
struct Operand {
  IValue read(const Stack& registers) const {
    if (source >= 0) return converted(registers[source], type->kind());
    if (items.empty()) return constant;
    c10::impl::GenericList list(type->containedType(0));
    list.reserve(items.size());
    for (const Operand& item : items) list.push_back(item.read(registers));
    return list;
  }

  c10::TypePtr type;
  IValue constant;
  int64_t source = -1;
  std::vector<Operand> items;
};

/// Python spells an operand as a register's number, (constant,) or (None, (operand, ...)).
Operand parse_operand(const IValue& spelled, const c10::TypePtr& declared) {
  Operand operand{without_optional(declared)};
  if (spelled.isInt()) {
    operand.source = spelled.toInt();
    return operand;
  }
  const auto& parts = spelled.toTupleRef().elements();
  if (parts.size() == 1) {
    const bool undefined = parts[0].isNone() && declared->kind() == TypeKind::TensorType;
    operand.constant = undefined ? at::Tensor() : converted(parts[0], operand.type->kind());
    return operand;
  }
  const c10::TypePtr item_type = operand.type->containedType(0);
  for (const IValue& item : parts[1].toTupleRef().elements()) {
    operand.items.push_back(parse_operand(item, item_type));
  }
  const auto is_constant = [](const Operand& item) { return item.source < 0; };
  if (std::ranges::all_of(operand.items, is_constant)) {
    operand.constant = operand.items.empty() ? c10::impl::GenericList(item_type) : operand.read({});
    operand.items.clear();
  }
  return operand;
}

struct Call {
  IValue operator()(const Stack& registers, Stack& stack) const {
    stack.clear();
    for (const Operand& operand : operands) stack.push_back(operand.read(registers));
    op.callBoxed(stack);
    return stack.size() == 1 ? std::move(stack[0]) : c10::ivalue::Tuple::create(std::move(stack));
  }

  c10::OperatorHandle op;
  std::vector<Operand> operands;
};

struct Step {
  std::function<IValue(const Stack& registers, Stack& scratch)> run;
  int64_t result;
  Registers dead;  // no later step reads these
};

struct Program : torch::CustomClassHolder {
  Program(int64_t count, Registers given) : register_count(count), outputs(std::move(given)) {}

  void add(const std::string& name, const std::string& overload, const IValue& arguments,
           int64_t result, Registers dead) {
    Call call{c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str())};
    for (const IValue& argument : arguments.toTupleRef().elements()) {
      const c10::Argument& declared = call.op.schema().arguments().at(call.operands.size());
      call.operands.push_back(parse_operand(argument, declared.type()));
    }
    steps.push_back({std::move(call), result, std::move(dead)});
  }

  /// Picks one of an operation's results.
  void add_item(int64_t source, int64_t index, int64_t result, Registers dead) {
    const auto pick = [=](const Stack& registers, Stack&) {
      const IValue& all = registers[source];
      return all.isList() ? all.toListRef().at(index) : all.toTupleRef().elements().at(index);
    };
    steps.push_back({pick, result, std::move(dead)});
  }

  int64_t register_count;
  Registers outputs;
  std::vector<Step> steps;
};

/// One run of a program. It takes its inputs before it starts, so that the caller can let go of
/// them, and each is freed after its last use.
class Run : public torch::CustomClassHolder {
 public:
  Run(c10::intrusive_ptr<Program> program, const Tensors& tensors, const Numbers& numbers)
      : program_(std::move(program)), registers_(tensors.begin(), tensors.end()) {
    registers_.insert(registers_.end(), numbers.begin(), numbers.end());
    registers_.resize(program_->register_count);
  }

  IValue finish() {
    Stack registers = std::move(registers_), stack;
    for (const Step& step : program_->steps) {
      registers[step.result] = step.run(registers, stack);
      for (const int64_t dead : step.dead) registers[dead] = IValue();
    }
    stack.clear();
    for (const int64_t output : program_->outputs) stack.push_back(std::move(registers[output]));
    return c10::ivalue::Tuple::create(std::move(stack));
  }

 private:
  c10::intrusive_ptr<Program> program_;
  Stack registers_;
};

int64_t size_add(int64_t a, int64_t b) { return a + b; }
int64_t size_sub(int64_t a, int64_t b) { return a - b; }
int64_t size_mul(int64_t a, int64_t b) { return a * b; }
int64_t size_max(int64_t a, int64_t b) { return std::max(a, b); }
int64_t size_min(int64_t a, int64_t b) { return std::min(a, b); }
int64_t size_floordiv(int64_t a, int64_t b) {
  TORCH_CHECK(b != 0, "a size is divided by zero");
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}
int64_t size_mod(int64_t a, int64_t b) { return a - b * size_floordiv(a, b); }

}  // namespace

TORCH_LIBRARY_FRAGMENT(anydnn, m) {
  m.class_<Program>("Program")
      .def(torch::init<int64_t, Registers>())
      .def("add", &Program::add)
      .def("add_item", &Program::add_item);
  m.class_<Run>("Run")
      .def(torch::init<c10::intrusive_ptr<Program>, Tensors, Numbers>())
      .def("finish", &Run::finish);
  // Python's arithmetic, for dynamic shapes.
  m.def("size_add", size_add);
  m.def("size_sub", size_sub);
  m.def("size_mul", size_mul);
  m.def("size_max", size_max);
  m.def("size_min", size_min);
  m.def("size_floordiv", size_floordiv);
  m.def("size_mod", size_mod);
}

}  // namespace anydnn_torch
