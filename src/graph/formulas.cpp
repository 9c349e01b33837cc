#include "graph/formulas.h"

#include <algorithm>
#include <ranges>

#include "graph/stream.h"
#include "graph/switches.h"

namespace anydnn::graph {

/// The Map that would fill a storage.
struct Formula {
  struct Term {
    Argument argument;  // without its pointers
    StoragePtr storage;
    Layout layout;

    Argument on(const StoragePtr& actual) const {
      return {argument.kind, argument.dtype, actual ? &actual : nullptr, &layout, argument.bits};
    }
  };

  Primitive primitive;
  Term output;  // without its storage
  std::vector<Term> inputs;
  int builds = 0;

  /// The temporary that last took its values, which users that come soon after share.
  std::weak_ptr<Storage> copy;
  uint64_t copy_time = 0;
  bool copy_is_in_registers = false;  // of a reduction, so only another one can share it for free
};

namespace {

/// Smaller tensors are not worth the host's time.
constexpr int64_t kFewestElements = 1 << 21;
constexpr size_t kMostSteps = 24;
constexpr int kMostLargeLeaves = 2;
/// Training builds a formula three or four times. One that is used more often is better stored.
constexpr int kMostBuilds = 6;
constexpr uint64_t kCopyLifetime = 128;  // in records

/// The formulas that an expression is made of, and the stored values that it reads.
struct Expansion {
  std::vector<const Storage*> steps, leaves;

  /// `stop` gives a storage to read in place of a formula, or null.
  void add(const Storage* storage, const auto& stop) {
    if (!storage) return;
    if (const StoragePtr copy = storage->formula ? stop(*storage->formula) : nullptr) {
      storage = copy.get();
    }
    std::vector<const Storage*>& list = storage->formula ? steps : leaves;
    if (std::ranges::count(list, storage) > 0) return;
    list.push_back(storage);
    if (!storage->formula) return;
    for (const Formula::Term& input : storage->formula->inputs) add(input.storage.get(), stop);
  }
  void add(const Storage* storage) {
    add(storage, [](const Formula&) { return StoragePtr(); });
  }

  bool has(const Storage* storage) const {
    return std::ranges::count(steps, storage) + std::ranges::count(leaves, storage) > 0;
  }

  uint64_t bytes_read() const {
    uint64_t bytes = 0;
    for (const Storage* leaf : leaves) bytes += leaf->bytes;
    return bytes;
  }

  /// Large leaves must be alike: a wider one is most likely a step that should stay in registers.
  bool is_cheap(int64_t elements) const {
    uint64_t largest = 0;
    for (const Storage* leaf : leaves) largest = std::max(largest, leaf->bytes);
    int large = 0;
    for (const Storage* leaf : leaves) {
      if (leaf->shared || (leaf->bytes > largest / 8 && leaf->bytes < largest)) return false;
      large += leaf->bytes == largest;
    }
    return steps.size() < kMostSteps && large <= kMostLargeLeaves &&
           largest <= elements * sizeof(double);
  }
};

bool is_formula(const Argument& argument) {
  return argument.storage && (*argument.storage)->formula;
}

bool spans_storage(const Argument& argument) {
  return Operand{.dtype = argument.dtype, .layout = *argument.layout}.bytes() >=
         (*argument.storage)->bytes;
}

Formula::Term term_of(const Argument& argument) {
  return {{.kind = argument.kind, .dtype = argument.dtype, .bits = argument.bits},
          argument.storage ? *argument.storage : nullptr,
          argument.layout ? *argument.layout : Layout{}};
}

}  // namespace

/// Records the Maps of one formula, for one user.
class Formulas::Builder {
 public:
  Builder(Formulas& formulas, bool for_reduction)
      : stream_(formulas.stream_), now_(formulas.clock_), for_reduction_(for_reduction) {}

  /// An ordinary storage with the values of `storage`.
  StoragePtr values_of(const StoragePtr& storage) {
    Formula& formula = *storage->formula;
    StoragePtr copy = copy_of(formula);
    if (!copy) {
      copy = make_storage(storage->device, storage->bytes);
      write(storage, copy);
      formula.copy = copy;
      formula.copy_is_in_registers = for_reduction_;
    }
    formula.copy_time = now_;
    return copy;
  }

  /// Starts from the copies at hand, unless the leaves take less reading.
  void write(const StoragePtr& storage, const StoragePtr& target) {
    Expansion afresh, from_copies;
    afresh.add(storage.get());
    from_copies.add(storage.get(), [&](const Formula& formula) { return copy_of(formula); });
    takes_copies_ = from_copies.bytes_read() <= afresh.bytes_read();
    record(*storage->formula, target);
  }

 private:
  StoragePtr copy_of(const Formula& formula) const {
    const bool suits = for_reduction_ || !formula.copy_is_in_registers;
    return suits && now_ - formula.copy_time <= kCopyLifetime ? formula.copy.lock() : nullptr;
  }

  StoragePtr step(const StoragePtr& storage) {
    if (!storage || !storage->formula) return storage;
    const auto known = std::ranges::find(built_, storage.get(), &Built::first);
    if (known != built_.end()) return known->second;
    StoragePtr values = takes_copies_ ? copy_of(*storage->formula) : nullptr;
    if (values) return values;
    values = make_storage(storage->device, storage->bytes);
    record(*storage->formula, values);
    return built_.emplace_back(storage.get(), values).second;
  }

  void record(Formula& formula, const StoragePtr& target) {
    StoragePtr storages[3];
    Argument inputs[3];
    for (size_t i = 0; i < formula.inputs.size(); ++i) {
      storages[i] = step(formula.inputs[i].storage);
      inputs[i] = formula.inputs[i].on(storages[i]);
    }
    const Argument output[] = {formula.output.on(target)};
    stream_.append(formula.primitive, output, std::span(inputs, formula.inputs.size()));
    ++formula.builds;
  }

  using Built = std::pair<const Storage*, StoragePtr>;

  Stream& stream_;
  const uint64_t now_;
  const bool for_reduction_;
  bool takes_copies_ = false;
  std::vector<Built> built_;
};

void suggest_formula(Storage& storage, int64_t elements) {
  // The cpu device interprets, so that its steps cost about as much as its memory does.
  storage.watched = storage.device.gpu() && elements >= kFewestElements;
}

void testing::set_all_formulas(bool enabled) { switches().all_formulas = enabled; }

void Formulas::append(const Primitive& primitive, std::span<const Argument> outputs,
                      std::span<const Argument> inputs) {
  ++clock_;
  const auto is_watched = [](const Argument& output) { return (*output.storage)->watched; };
  const bool suggested = std::ranges::any_of(outputs, is_watched) || switches().all_formulas;
  if (!suggested && std::ranges::none_of(inputs, is_formula)) {
    return stream_.append(primitive, outputs, inputs);
  }

  for (const Argument& output : outputs) detach(*output.storage);
  for (const Argument& input : inputs) {
    if (!is_formula(input)) continue;
    const Formula& formula = *(*input.storage)->formula;
    const bool retyped = size_of(input.dtype) != size_of(formula.output.argument.dtype);
    if (retyped || !spans_storage(input) || formula.builds >= kMostBuilds) settle(*input.storage);
    if (retyped) stream_.flush();  // a plan sees a storage with one element size
  }
  if (primitive.kind == PrimitiveKind::Map &&
      (suggested || std::ranges::any_of(inputs, is_formula)) &&
      hold(primitive, outputs[0], inputs)) {
    return;
  }

  std::vector<Argument> actual(inputs.begin(), inputs.end());
  std::vector<StoragePtr> copies(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_formula(inputs[i])) continue;
    copies[i] =
        Builder(*this, primitive.kind == PrimitiveKind::Reduce).values_of(*inputs[i].storage);
    actual[i].storage = &copies[i];
  }
  stream_.append(primitive, outputs, actual);
}

bool Formulas::lets_pass(const Routine& routine, std::span<const Use> uses) {
  if (!routine.suggested.empty() || switches().all_formulas ||
      std::ranges::any_of(uses,
                          [](const Use& use) { return (*use.storage)->formula != nullptr; })) {
    return false;
  }
  for (size_t i = 0; i < uses.size(); ++i) {
    if (routine.ports[i].bytes_written > 0) detach(*uses[i].storage);
  }
  clock_ += routine.nodes.size();
  return true;
}

bool Formulas::hold(const Primitive& primitive, const Argument& output,
                    std::span<const Argument> inputs) {
  Storage& storage = **output.storage;
  if (storage.version > 0 || storage.address.memory || !spans_storage(output)) return false;
  Expansion expansion;
  for (const Argument& input : inputs) {
    if (input.storage) expansion.add(input.storage->get());
  }
  if (expansion.has(&storage) || !expansion.is_cheap(output.layout->numel())) return false;

  storage.formula = std::make_shared<Formula>(primitive, term_of(output));
  storage.formula->output.storage = nullptr;
  storage.watched = true;
  for (const Argument& input : inputs) {
    storage.formula->inputs.push_back(term_of(input));
    if (input.storage) (*input.storage)->watched = true;
  }
  if (held_.size() == held_.capacity()) std::erase_if(held_, &std::weak_ptr<Storage>::expired);
  held_.push_back(*output.storage);
  return true;
}

void Formulas::settle(const StoragePtr& storage) {
  if (!storage->formula) return;
  storage->formula->copy = {};
  Builder(*this, false).write(storage, storage);
  storage->formula = nullptr;
}

/// Newest first, so that the steps inside a formula go with it, and are never stored.
template <typename Predicate>
void Formulas::settle_if(Predicate chosen) {
  for (std::weak_ptr<Storage>& held : held_ | std::views::reverse) {
    const StoragePtr storage = held.lock();
    if (storage && storage->formula && chosen(*storage)) settle(storage);
    if (storage && !storage->formula) held.reset();
  }
  std::erase_if(held_, [](const std::weak_ptr<Storage>& held) { return held.expired(); });
}

void Formulas::detach(const StoragePtr& storage) {
  if (!storage->watched) return;
  if (storage->formula || storage.use_count() > 1) {
    settle_if([&](const Storage& other) {
      Expansion expansion;
      expansion.add(&other);
      return expansion.has(storage.get());
    });
  }
  storage->watched = false;
}

void Formulas::settle_unused() {
  settle_if([](const Storage& storage) { return storage.formula->builds == 0; });
}

}  // namespace anydnn::graph
