#include "tensor/function.h"

#include <algorithm>
#include <unordered_map>

#include "core/stack_memory.h"
#include "graph/switches.h"

namespace anydnn::ops {
namespace {

using Origin = graph::Draft::Origin;
using Slot = graph::Draft::Slot;

bool is_given(const Array* array) { return array != nullptr && array->defined(); }

Array without_storage(const Array* array) {
  if (!is_given(array)) return {};
  return {nullptr, array->device, array->layout, array->dtype, array->is_positions};
}

}  // namespace

bool Function::fits(ArrayList inputs) const {
  if (graph::switches().deterministic != is_deterministic_) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [then, owner, is_used] = inputs_[i];
    if (!is_used && !is_given(inputs[i])) continue;
    if (is_given(inputs[i]) != then.defined()) return false;
    if (!then.defined()) continue;
    const Array& now = *inputs[i];
    if (now.device != then.device || now.dtype != then.dtype || now.shape() != then.shape() ||
        now.layout.strides != then.layout.strides) {
      return false;
    }
    if (owner != i && is_given(inputs[owner]) &&
        (now.storage != inputs[owner]->storage ||
         now.layout.offset - then.layout.offset !=
             inputs[owner]->layout.offset - inputs_[owner].array.layout.offset)) {
      return false;
    }
  }
  return !writes_to_aliases(inputs);
}

/// Storages that were apart may now be one, as long as it is only read.
bool Function::writes_to_aliases(ArrayList inputs) const {
  if (written_.empty()) return false;
  StackMemory scratch;
  std::pmr::unordered_map<const graph::Storage*, size_t> writers(written_.size(), &scratch);
  for (size_t number : written_) {
    const bool is_input = number < inputs.size();
    writers[(is_input ? inputs[number]->storage : kept_[number - inputs.size()]).get()] = number;
  }
  const auto clashes = [&](const graph::StoragePtr& storage, size_t number) {
    const auto found = writers.find(storage.get());
    return found != writers.end() && found->second != number;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].storage == i && inputs_[i].is_used && clashes(inputs[i]->storage, i))
      return true;
  }
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (clashes(kept_[i], inputs.size() + i)) return true;
  }
  return false;
}

std::vector<Array> Function::call(ArrayList inputs, std::span<const int64_t> random_keys,
                                  graph::Draft::OpenNumbers numbers) const {
  StackMemory scratch;
  std::pmr::vector<graph::StoragePtr> made(&scratch);
  made.reserve(blanks_.size());
  for (const Blank& blank : blanks_)
    made.push_back(graph::make_storage(*blank.device, blank.bytes));
  const size_t first_kept = inputs.size(), first_made = first_kept + kept_.size();
  const auto use_of = [&](size_t number, int64_t offset) -> graph::Use {
    if (number >= first_made) return {&made[number - first_made], offset};
    if (number >= first_kept) return {&kept_[number - first_kept], offset};
    const Array& input = *inputs[number];
    return {&input.storage, offset + input.layout.offset - inputs_[number].array.layout.offset};
  };

  std::pmr::vector<graph::Use> uses(&scratch);
  std::pmr::vector<uint64_t> renewed(&scratch);
  for (const graph::Draft::Part& part : parts_) {
    uses.clear();
    uses.reserve(part.ports.size());
    for (const auto& port : part.ports) uses.push_back(use_of(port.slot, port.offset));
    std::span<const uint64_t> scalars = part.scalars;
    if (!random_keys.empty() || !part.openings.empty()) {
      renewed.assign(scalars.begin(), scalars.end());
      scalars = renewed;
    }
    for (int place : random_keys.empty() ? std::span<const int>() : part.random_keys) {
      const auto own = std::ranges::lower_bound(random_keys_, static_cast<int64_t>(scalars[place]));
      renewed[place] = random_keys[own - random_keys_.begin()];
    }
    for (const auto& [place, number, type] : part.openings) {
      renewed[place] = graph::Argument::scalar(*numbers[number], type).bits;
    }
    graph::record(part.routine, uses, scalars);
    for (const auto& port : part.ports) {
      if (port.slot < first_made || !port.is_last_use) continue;
      if (!blanks_[port.slot - first_made].is_result) made[port.slot - first_made] = nullptr;
    }
  }

  std::vector<Array> outputs;
  outputs.reserve(outputs_.size());
  for (const View& view : outputs_) {
    Array& output = outputs.emplace_back(view.array);
    if (view.storage < 0) continue;
    const auto [storage, offset] = use_of(view.storage, output.layout.offset);
    output.storage = *storage;
    output.layout.offset = offset;
  }
  return outputs;
}

FunctionBuilder::FunctionBuilder(ArrayList inputs, graph::Draft::Mode mode,
                                 graph::Draft::OpenNumbers numbers)
    : draft_(mode, numbers) {
  function_.is_deterministic_ = graph::switches().deterministic;
  std::vector<int> owners;  // for each slot, the first input on it
  function_.inputs_.reserve(inputs.size());
  for (const Array* input : inputs) {
    Function::View& view = function_.inputs_.emplace_back(Function::View{without_storage(input)});
    if (!is_given(input) || !input->storage) continue;
    const int slot = draft_.slot_of(input->storage, Origin::Input);
    if (slot == owners.size()) owners.push_back(static_cast<int>(function_.inputs_.size()) - 1);
    view.storage = owners[slot];
  }
}

Function FunctionBuilder::finish(ArrayList outputs) {
  std::vector<Slot>& slots = draft_.slots();
  function_.outputs_.reserve(outputs.size());
  for (const Array* output : outputs) {
    Function::View& view = function_.outputs_.emplace_back(Function::View{without_storage(output)});
    if (!is_given(output) || !output->storage) continue;
    view.storage = draft_.slot_of(output->storage);
    Slot& slot = slots[view.storage];
    slot.is_result = true;
    if (output->empty()) continue;
    slot.first = std::min(slot.first, output->layout.offset);
    slot.end = std::max(slot.end, output->layout.end());
  }

  // From the draft's slots to the function's storages. The inputs' slots came first.
  std::vector<int> numbers(slots.size(), -1);
  for (int i = 0, slot = 0; i < function_.inputs_.size(); ++i) {
    Function::View& input = function_.inputs_[i];
    if (input.storage == i) {
      input.is_used = slots[slot].first_node >= 0 || slots[slot].is_result;
      numbers[slot++] = i;
    } else if (input.storage >= 0) {
      input.is_used = function_.inputs_[input.storage].is_used;
    }
  }
  if (!draft_.defers()) check_inputs_cover_accesses();
  draft_.check_repeatable();
  int next = static_cast<int>(function_.inputs_.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].kept) {
      numbers[i] = next++;
      function_.kept_.push_back(slots[i].kept);
    }
    if (slots[i].is_written && slots[i].origin != Origin::Made) {
      function_.written_.push_back(numbers[i]);
    }
  }
  const auto renumber = [&](int& slot) {
    if (numbers[slot] < 0) {
      numbers[slot] = next++;
      function_.blanks_.push_back({slots[slot].device, slots[slot].bytes, slots[slot].is_result});
    }
    slot = numbers[slot];
  };
  for (Function::View& output : function_.outputs_) {
    if (output.storage >= 0) renumber(output.storage);
  }

  function_.node_count_ = draft_.node_count();
  function_.parts_ = draft_.divide();
  std::vector<int64_t>& keys = function_.random_keys_;
  for (graph::Draft::Part& part : function_.parts_) {
    for (auto& port : part.ports) renumber(port.slot);
    for (int place : part.random_keys) keys.push_back(static_cast<int64_t>(part.scalars[place]));
  }
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return std::move(function_);
}

/// A call's inputs may lie elsewhere in storages of other sizes.
void FunctionBuilder::check_inputs_cover_accesses() {
  const std::vector<Function::View>& inputs = function_.inputs_;
  std::vector<std::pair<int64_t, int64_t>> ranges(inputs.size(), {INT64_MAX, 0});
  for (const auto& [array, owner, _] : inputs) {
    if (owner < 0 || array.empty()) continue;
    auto& [first, end] = ranges[owner];
    first = std::min(first, array.layout.offset);
    end = std::max(end, array.layout.end());
  }
  const Slot* slot = draft_.slots().data();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].storage != i) continue;
    if (slot->first < ranges[i].first || slot->end > ranges[i].second) {
      graph::Draft::refuse("reaches beyond an input, into the rest of its storage");
    }
    ++slot;
  }
}

void FunctionBuilder::flush() {
  runtime::Device* flushed = nullptr;
  for (size_t i = 0; i < draft_.slots().size() && draft_.runs(); ++i) {  // a flush may add some
    runtime::Device* device = draft_.slots()[i].device;
    if (std::exchange(flushed, device) != device) graph::flush(*device);
  }
}

std::vector<Array> FunctionBuilder::held() {
  flush();
  std::vector<Array> vectors;
  for (const Slot& slot : draft_.slots()) {
    graph::StoragePtr storage = slot.storage.lock();
    if (!storage || slot.origin != Origin::Made || !slot.is_written) continue;
    const auto count = static_cast<int64_t>(slot.bytes / size_of(slot.type));
    vectors.push_back({std::move(storage), slot.device, Layout::contiguous({count}), slot.type});
  }
  return vectors;
}

bool FunctionBuilder::involves_state(ArrayList outputs) {
  flush();
  std::unordered_map<const graph::Storage*, int> times_returned;
  for (const Array* output : outputs) {
    if (output != nullptr) ++times_returned[output->storage.get()];
  }
  return std::ranges::any_of(draft_.slots(), [&](const Slot& slot) {
    constexpr int kOwnReferences = 2;  // the draft's and the function's
    if (slot.is_gradient && slot.origin != Origin::Made) return true;
    if (slot.origin == Origin::Earlier) return slot.storage.use_count() == kOwnReferences;
    if (slot.origin != Origin::Made || slot.storage.expired()) return false;
    const int returned = times_returned[slot.storage.lock().get()];
    return slot.storage.use_count() > returned;
  });
}

}  // namespace anydnn::ops
