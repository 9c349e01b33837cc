#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "compile/recording.h"
#include "device/generator.h"

namespace anydnn_torch {
namespace {

Handles handles_of(const auto&... lists) {
  Handles handles;
  (append_handles(handles, lists), ...);
  return handles;
}

Dims dims_of(Ints values) { return Dims(values.begin(), values.end()); }

/// A tensor without values, with the strides of `tensor` and of `array`, which shows its elements.
at::Tensor stand_in_for(const at::Tensor& tensor, const Array& array) {
  if (tensor.is_non_overlapping_and_dense() && is_dense(array.shape(), array.strides())) {
    return tensor_of(blank_like(array), tensor.strides(), tensor.device().index());
  }
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options());
}

void begin(const Handles& inputs) {
  check(anydnn_recording_begin_dry(inputs.data(), inputs.size()));
}

Arrays held_storages() {
  size_t count = 0;
  check(anydnn_recording_held(nullptr, 0, &count));
  Handles handles(count);
  check(anydnn_recording_held(handles.data(), handles.size(), &count));
  return Arrays(handles.begin(), handles.end());
}

Array whole(const Array& array) {
  Taken none;
  return exclusive(array, none);
}

/// As a backward pass outside any autocast region finds them.
Tensors gradients_on_this_thread(const Tensors& roots, const Tensors& leaves,
                                 const Tensors& seeds) {
  c10::AutogradState& state = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit([&, before = state] { state = before; });
  state.set_multithreading_enabled(false);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return torch::autograd::grad(roots, leaves, seeds, /*retain_graph=*/false,
                               /*create_graph=*/false, /*allow_unused=*/true);
}

}  // namespace

Array blank_like(const Array& array) {
  return op<"empty_strided">(array.shape(), array.strides(), array.dtype(), array.device());
}

std::vector<int64_t> draw_keys(c10::DeviceIndex device, size_t count) {
  std::vector<int64_t> keys(count);
  for (int64_t& key : keys) key = next_key(default_generator(device));
  return keys;
}

Recorder::Recorder(const Tensors& inputs, const Arrays& arrays)
    : generator_(default_generator(inputs[0].device().index())),
      first_key_offset_(generator_.get_offset()) {
  recording_.device = inputs[0].device().index();
  recording_.input_count = inputs.size();
  const c10::InferenceMode with_versions(false);
  for (size_t i = 0; i < inputs.size(); ++i) {
    at::Tensor& stand_in = stand_ins_.emplace_back(stand_in_for(inputs[i], arrays[i]));
    stand_in.set_requires_grad(inputs[i].requires_grad());
    if (stand_in.requires_grad()) recording_.differentiable_inputs.push_back(static_cast<int>(i));
    versions_.push_back(stand_in._version());
    const Array& array = arrays_.emplace_back(array_of(stand_in));
    require(std::ranges::equal(array.strides(), arrays[i].strides()),
            "an input lies in memory in another order than its strides say");
  }
  begin(handles_of(arrays_));
}

Recorder::~Recorder() {
  anydnn_recording_cancel();
  generator_.set_offset(first_key_offset_);
}

void Recorder::note_writes() {
  size_t differentiable = 0;
  for (int i = 0; i < stand_ins_.size(); ++i) {
    differentiable += stand_ins_[i].requires_grad();
    if (stand_ins_[i]._version() != versions_[i]) recording_.inputs_with_new_version.push_back(i);
    if (!was_written(stand_ins_[i])) continue;
    recording_.written_inputs.push_back(i);
    const Array now = array_of(stand_ins_[i]);
    if (now.info().storage_id != arrays_[i].info().storage_id) op<"copy_">(arrays_[i], now);
  }
  require(differentiable == recording_.differentiable_inputs.size(), "an input gains a history");
}

void Recorder::note_output(const c10::IValue& value) {
  Recording::Output& output = recording_.outputs.emplace_back();
  if (!value.isTensor()) {
    require(value.isNone() || value.isScalar(), "an output is no tensor or number");
    output.constant = value;
    return;
  }
  const at::Tensor& tensor = value.toTensor();
  require(is_plain(tensor) && tensor.device().index() == recording_.device,
          "an output is no plain tensor of the device");
  output.shape = dims_of(tensor.sizes());
  output.strides = dims_of(tensor.strides());
  output.offset = tensor.storage_offset();

  // Autograd would have to know of a view, to follow a write through it.
  const auto find_alias = [&](const Tensors& others) {
    const auto found = std::ranges::find_if(others, [&](auto& x) { return x.is_alias_of(tensor); });
    if (found == others.end()) return -1;
    output.is_view = !found->is_same(tensor);
    require(found->dtype() == tensor.dtype(), "a storage has two types");
    require(!output.is_view || !tensor.requires_grad(), "an output is a view with a history");
    return static_cast<int>(found - others.begin());
  };
  output.input = find_alias(stand_ins_);
  if (output.input >= 0) return;
  output.storage = find_alias(storage_owners_);
  if (output.storage >= 0) {
    require(!storage_owners_[output.storage].requires_grad(), "outputs share a history");
    output.is_view = true;
    return;
  }
  output.storage = static_cast<int>(storages_.size());
  output.is_view = tensor.numel() > 0 && !fills_storage(tensor);
  storage_owners_.push_back(tensor);
  storages_.push_back(whole(output.is_view ? contents_of(*tensor.storage().unsafeGetStorageImpl())
                                           : array_of(tensor)));
  recording_.storage_strides.push_back(output.is_view ? Dims{1} : output.strides);
  output.requires_grad = tensor.requires_grad();
  if (output.requires_grad) roots_.push_back(tensor);
}

std::shared_ptr<const Recording> Recorder::finish(c10::ArrayRef<c10::IValue> outputs) {
  note_writes();
  for (const c10::IValue& output : outputs) note_output(output);
  for (const at::Tensor& root : roots_) recording_.seed_models.push_back(whole(array_of(root)));
  const Arrays saved = roots_.empty() ? Arrays() : held_storages();
  recording_.saved_count = saved.size();

  recording_.key_count = generator_.get_offset() - first_key_offset_;
  generator_.set_offset(first_key_offset_);
  const std::vector<int64_t> keys = draw_keys(recording_.device, recording_.key_count);
  recording_.forward = end_recording(handles_of(storages_, saved), keys);
  if (!roots_.empty()) record_backward(saved, keys);
  return std::make_shared<const Recording>(std::move(recording_));
}

void Recorder::record_backward(const Arrays& saved, Ints keys) {
  Tensors seeds, leaves;
  for (size_t i = 0; i < roots_.size(); ++i) {
    Array& model = recording_.seed_models[i];
    model = blank_like(model);
    const Layout layout = layout_of(roots_[i]);
    seeds.emplace_back(
        tensor_of(model, elementwise_strides(layout.shape, {&layout, 1}), recording_.device));
  }
  for (int i : recording_.differentiable_inputs) leaves.push_back(stand_ins_[i]);
  Arrays given = arrays_;
  given.insert(given.end(), saved.begin(), saved.end());
  given.insert(given.end(), recording_.seed_models.begin(), recording_.seed_models.end());
  begin(handles_of(given));

  Taken taken;
  for (const Array& array : given) taken.push_back(array.info().storage_id);
  Arrays gradients;
  const Tensors found = gradients_on_this_thread(roots_, leaves, seeds);
  for (size_t i = 0; i < found.size(); ++i) {
    gradients.push_back(found[i].defined() ? exclusive(array_of(found[i].resolve_neg()), taken)
                                           : Array());
    // With its parameter's strides, autograd takes a gradient over and does not copy it.
    const Layout layout = layout_of(leaves[i]);
    recording_.gradient_strides.push_back(leaves[i].is_non_overlapping_and_dense()
                                              ? dims_of(layout.strides)
                                              : row_major_strides(layout.shape));
  }
  recording_.backward = end_recording(handles_of(gradients), keys);
  const auto uses = std::make_unique<bool[]>(given.size());
  check(anydnn_function_uses(recording_.backward.get(), uses.get(), given.size()));
  recording_.backward_uses.assign(uses.get(), uses.get() + given.size());
}

}  // namespace anydnn_torch
