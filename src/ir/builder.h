#pragma once

#include <functional>
#include <initializer_list>
#include <memory>

#include "ir/value.h"

namespace anydnn::ir {

/// A workgroup's array.
class Shared {
 public:
  Shared() = default;
  Shared(Builder* builder, int id, Type element) : builder_(builder), id_(id), element_(element) {}

  Value load(Term index) const;
  void store(Term index, Value value) const;
  /// As Builder::load() and store(), at `index` times `bytes`. Not every dialect has these: they
  /// come with a known Capabilities::matrix_layout.
  Value load_bytes(Value index, int bytes) const;
  void store_words(Value index, Value words) const;
  /// See Op::StartCopy. `source` counts units of `unit` bytes.
  void start_copy(Value index, Value pointer, Value source, int unit, Value condition) const;
  int id() const { return id_; }

 private:
  Builder* builder_ = nullptr;
  int id_ = 0;
  Type element_ = Type::U32;
};

/// Records one kernel, and the arguments of the launch that it is being built for. There is no
/// early return: a thread with nothing to do skips work with when().
class Builder {
 public:
  /// A nonzero `subgroup_size` is needed for shuffles and matrices, and must divide `threads`.
  explicit Builder(int threads, int subgroup_size = 0);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  int threads() const { return kernel_.threads; }
  int subgroup_size() const { return kernel_.subgroup_size; }
  /// U32. A subgroup holds consecutive threads.
  Value thread_id() { return emit(Op::ThreadId, Type::U32, {}); }
  Value group_id() { return emit(Op::GroupId, Type::U32, {}); }

  Value constant(Type type, Term number) { return number.as(*this, type); }
  Value constant_from_bits(Type type, uint64_t bits) { return emit(Op::Constant, type, {}, bits); }
  Value u32(int64_t number) { return constant(Type::U32, number); }
  Value f32(double number) { return constant(Type::F32, number); }
  Value boolean(bool truth) { return constant_from_bits(Type::Bool, truth); }

  /// Declares a parameter. What is passed for it is no part of the kernel, nor of its digest.
  Value parameter(Type type, Argument argument);
  Shared shared(Type element, int count);

  void when(Value condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});
  /// Runs `compute` only if `condition` holds; else the result is `fallback`.
  Value value_when(Value condition, const std::function<Value()>& compute, Value fallback);
  /// for (U32 i = first; i < end; i += step). A nonzero `copies` says how far it is worth
  /// unrolling: NVIDIA's Vulkan driver makes eight copies of even a huge body, and takes long over
  /// it.
  void loop(Term first, Term end, Term step, const std::function<void(Value)>& body,
            int copies = 0);
  /// Leaves the innermost loop.
  void break_when(Value condition);

  /// Every thread of the workgroup must reach it. It orders shared memory only.
  void barrier() { emit(Op::Barrier, Type::Void, {}); }
  void subgroup_barrier() { emit(Op::SubgroupBarrier, Type::Void, {}); }
  /// The `value` of the thread whose id differs by `mask`. Every thread must take part.
  Value shuffle_xor(Value value, int mask);

  /// Reads `bytes` (1, 2, 4, 8 or 16, and so aligned) at `index` units of `unit` bytes. The result
  /// is a zero-extended U32, or Words2 or Words4.
  Value load(Value pointer, Value index, int unit, int bytes);
  void store(Value pointer, Value index, int unit, int bytes, Value words);
  /// On 32-bit elements: U32, or F32 with Capabilities::float_atomics.
  void atomic_add(Value pointer, Value index, Value value);
  /// On U32 elements. Returns what was there.
  Value atomic_compare_swap(Value pointer, Value index, Value expected, Value desired);

  void set_matrix_shape(MatrixShape shape) { kernel_.matrix = shape; }
  /// Records a loop over the elements that this thread holds of a matrix fragment.
  void each_matrix_element(Value fragment, const std::function<void(Value)>& body);

  /// Records any instruction. An operation without effects that is already in scope is reused.
  Value emit(Op op, Type type, std::initializer_list<Value> args, uint64_t immediate = 0);
  const Instruction& instruction(int id) const { return kernel_.body[id]; }

  const std::vector<Argument>& arguments() const { return arguments_; }
  /// Drops unused values, verifies the kernel and takes its digest.
  Kernel finish();

 private:
  struct Scopes;

  void block(const std::function<void()>& body);

  Kernel kernel_;
  std::vector<Argument> arguments_;
  std::unique_ptr<Scopes> scopes_;
};

}  // namespace anydnn::ir
