#include "ir/builder.h"

#include <string>
#include <unordered_map>

#include "core/fail.h"
#include "ir/verify.h"

namespace anydnn::ir {
namespace {

Type words_for(int bytes) {
  return bytes <= 4 ? Type::U32 : bytes == 8 ? Type::Words2 : Type::Words4;
}

/// Whether the result depends on the arguments alone.
bool is_pure(Op op) { return op <= Op::Word || op == Op::MatrixFill; }

/// Whether it must stay even when nothing uses its result.
bool has_effect(const Instruction& instruction) {
  return instruction.type == Type::Void || instruction.op == Op::Loop ||
         instruction.op == Op::MatrixEach || instruction.op == Op::AtomicCompareSwap;
}

void remove_unused(std::vector<Instruction>& body) {
  std::vector<bool> used(body.size());
  for (int id = static_cast<int>(body.size()) - 1; id >= 0; --id) {
    if (!used[id] && !has_effect(body[id])) continue;
    used[id] = true;
    for (int arg : body[id].args) {
      if (arg >= 0) used[arg] = true;
    }
  }
  std::vector<int> renumbered(body.size());
  int count = 0;
  for (size_t id = 0; id < body.size(); ++id) {
    if (!used[id]) continue;
    renumbered[id] = count;
    body[count] = body[id];
    for (int& arg : body[count++].args) {
      if (arg >= 0) arg = renumbered[arg];
    }
  }
  body.resize(count);
}

Digest digest_kernel(const Kernel& kernel) {
  const Digest body = digest_of(std::as_bytes(std::span(kernel.body)));
  std::string head =
      text("{} {} {} {} {} {} {} {}", body.low, body.high, kernel.threads, kernel.subgroup_size,
           kernel.matrix.m, kernel.matrix.n, kernel.matrix.k, kernel.matrix.bfloat);
  for (Type type : kernel.parameters) head += static_cast<char>('a' + static_cast<int>(type));
  for (const SharedArray& array : kernel.shared) {
    head += text(" {}:{}", static_cast<int>(array.element), array.count);
  }
  return digest_of(head);
}

}  // namespace

struct Builder::Scopes {
  std::unordered_map<Digest, int, Digest::Hash> known;
  std::vector<Digest> added;  // in order, so that a block can take back its own
};

Value Shared::load(Term index) const {
  return builder_->emit(Op::SharedLoad, element_, {index.as(*builder_, Type::U32)}, id_);
}

void Shared::store(Term index, Value value) const {
  builder_->emit(Op::SharedStore, Type::Void, {index.as(*builder_, Type::U32), value}, id_);
}

Value Shared::load_bytes(Value index, int bytes) const {
  return builder_->emit(Op::LaneLoad, words_for(bytes), {index}, bytes | id_ << 8);
}

void Shared::store_words(Value index, Value words) const {
  builder_->emit(Op::LaneStore, Type::Void, {index, words}, size_of(words.type()) | id_ << 8);
}

void Shared::start_copy(Value index, Value pointer, Value source, int unit, Value condition) const {
  builder_->emit(Op::StartCopy, Type::Void, {pointer, source, index, condition},
                 size_of(element_) | unit << 8 | id_ << 16);
}

Builder::Builder(int threads, int subgroup_size) : scopes_(std::make_unique<Scopes>()) {
  kernel_.threads = threads;
  kernel_.subgroup_size = subgroup_size;
}

Builder::~Builder() = default;

Value Builder::emit(Op op, Type type, std::initializer_list<Value> args, uint64_t immediate) {
  Instruction instruction{.immediate = immediate, .op = op, .type = type};
  int position = 0;
  for (const Value& arg : args) {
    ensure(arg.defined(), "a kernel uses an undefined value");
    instruction.args[position++] = arg.id();
  }
  const int id = static_cast<int>(kernel_.body.size());
  if (is_pure(op)) {
    const Digest key = digest_of(std::as_bytes(std::span(&instruction, 1)));
    auto [entry, is_new] = scopes_->known.try_emplace(key, id);
    if (!is_new) return {this, entry->second};
    if (!is_global(op)) scopes_->added.push_back(key);
  }
  kernel_.body.push_back(instruction);
  return {this, id};
}

Value Builder::parameter(Type type, Argument argument) {
  kernel_.parameters.push_back(type);
  arguments_.push_back(argument);
  return emit(Op::Parameter, type, {}, arguments_.size() - 1);
}

Shared Builder::shared(Type element, int count) {
  kernel_.shared.push_back({element, static_cast<uint32_t>(count)});
  return {this, static_cast<int>(kernel_.shared.size()) - 1, element};
}

void Builder::block(const std::function<void()>& body) {
  const size_t before = scopes_->added.size();
  body();
  for (; scopes_->added.size() > before; scopes_->added.pop_back()) {
    scopes_->known.erase(scopes_->added.back());
  }
}

void Builder::when(Value condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise) {
  if (auto known = condition.constant_bits()) {
    if (const auto& taken = *known != 0 ? then : otherwise) taken();
    return;
  }
  emit(Op::If, Type::Void, {condition});
  block(then);
  if (otherwise) {
    emit(Op::Else, Type::Void, {});
    block(otherwise);
  }
  emit(Op::End, Type::Void, {});
}

Value Builder::value_when(Value condition, const std::function<Value()>& compute, Value fallback) {
  if (auto known = condition.constant_bits()) return *known != 0 ? compute() : fallback;
  const Variable result(fallback);
  when(condition, [&] { result.set(compute()); });
  return result.get();
}

void Builder::loop(Term first, Term end, Term step, const std::function<void(Value)>& body,
                   int copies) {
  const Value counter = emit(
      Op::Loop, Type::U32,
      {first.as(*this, Type::U32), end.as(*this, Type::U32), step.as(*this, Type::U32)}, copies);
  block([&] { body(counter); });
  emit(Op::End, Type::Void, {});
}

void Builder::break_when(Value condition) {
  when(condition, [&] { emit(Op::Break, Type::Void, {}); });
}

void Builder::each_matrix_element(Value fragment, const std::function<void(Value)>& body) {
  const Value index = emit(Op::MatrixEach, Type::I32, {fragment});
  block([&] { body(index); });
  emit(Op::End, Type::Void, {});
}

Value Builder::shuffle_xor(Value value, int mask) {
  if (size_of(value.type()) == 4) return emit(Op::ShuffleXor, value.type(), {value}, mask);
  // Wider shuffles are an optional feature.
  Values words = split_words(bitcast(value, Type::Words2));
  for (Value& word : words) word = shuffle_xor(word, mask);
  return bitcast(join_words(words), value.type());
}

Value Builder::load(Value pointer, Value index, int unit, int bytes) {
  return emit(Op::Load, words_for(bytes), {pointer, index}, bytes | unit << 8);
}

void Builder::store(Value pointer, Value index, int unit, int bytes, Value words) {
  emit(Op::Store, Type::Void, {pointer, index, words}, bytes | unit << 8);
}

void Builder::atomic_add(Value pointer, Value index, Value value) {
  emit(Op::AtomicAdd, Type::Void, {pointer, index, value}, 4 | 4 << 8);
}

Value Builder::atomic_compare_swap(Value pointer, Value index, Value expected, Value desired) {
  return emit(Op::AtomicCompareSwap, Type::U32, {pointer, index, expected, desired}, 4 | 4 << 8);
}

Kernel Builder::finish() {
  remove_unused(kernel_.body);
  verify(kernel_);
  kernel_.digest = digest_kernel(kernel_);
  return std::move(kernel_);
}

}  // namespace anydnn::ir
