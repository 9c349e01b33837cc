// A generator is a seed and a count of the random operations since it was set.
#include "device/generator.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <map>

#include "device/devices.h"

namespace anydnn_torch {
namespace {

/// The finaliser of SplitMix64.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex index)
      : GeneratorImpl({kAnydnn, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_.seed; }
  void set_offset(uint64_t offset) override { state_.count = offset; }
  uint64_t get_offset() const override { return state_.count; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state_.seed;
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof state_, "the state of an anydnn generator has ",
                sizeof state_, " bytes, got ", state.numel());
    std::memcpy(&state_, state.data(), sizeof state_);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase state = at::detail::empty_cpu({sizeof state_}, c10::kByte);
    std::memcpy(state.mutable_data_ptr(), &state_, sizeof state_);
    return state.getIntrusivePtr();
  }

 private:
  Generator* clone_impl() const override {
    auto* copy = new Generator(device_.index());
    copy->state_ = state_;
    return copy;
  }

  struct State {
    uint64_t seed, count;
  } state_{c10::default_rng_seed_val, 0};
};

std::mutex defaults_mutex;
auto& defaults = *new std::map<c10::DeviceIndex, at::Generator>;
uint64_t common_seed = c10::detail::getNonDeterministicRandom();

}  // namespace

at::Generator new_generator(c10::DeviceIndex index) {
  return at::make_generator<Generator>(or_current(index));
}

const at::Generator& default_generator(c10::DeviceIndex index) {
  const std::scoped_lock lock(defaults_mutex);
  at::Generator& generator = defaults[or_current(index)];
  if (!generator.defined()) {
    generator = new_generator(index);
    generator.set_current_seed(common_seed);
  }
  return generator;
}

void seed_all(uint64_t seed) {
  const std::scoped_lock lock(defaults_mutex);
  common_seed = seed;
  for (auto& [index, generator] : defaults) {
    const std::scoped_lock own(generator.mutex());
    generator.set_current_seed(seed);
  }
}

int64_t next_key(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == kAnydnn,
              "Expected a 'anydnn' device type for generator but found '",
              generator.device().type(), "'");
  c10::GeneratorImpl& impl = *generator.unsafeGetGeneratorImpl();
  const std::scoped_lock lock(impl.mutex_);
  impl.set_offset(impl.get_offset() + 1);
  return static_cast<int64_t>(
      mixed(mixed(impl.current_seed()) + impl.get_offset() * 0x9e3779b97f4a7c15));
}

}  // namespace anydnn_torch
