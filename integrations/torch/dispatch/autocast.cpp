// torch.autocast, with the lists of operations that PyTorch keeps for CUDA.
#include <ATen/autocast_mode.h>

#include "dispatch/frame.h"

namespace anydnn_torch {
namespace {

enum class Policy : uint8_t {
  LowerPrecision,
  Float32,
  Float32Result,  // unless the call names a type
  Widest,
};

void cast_all(std::span<c10::IValue> arguments, c10::ScalarType type) {
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      argument = at::autocast::cached_cast(type, argument.toTensor(), kAnydnn);
    } else if (argument.isTensorList()) {
      c10::List<at::Tensor> list;
      for (const c10::IValue& item : argument.toListRef()) {
        list.push_back(at::autocast::cached_cast(type, item.toTensor(), kAnydnn));
      }
      argument = std::move(list);
    }
  }
}

template <Policy Chosen>
void with_autocast(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard inside(c10::DispatchKey::AutocastPrivateUse1);
  const auto arguments = std::span(*stack).last(op.schema().arguments().size());
  c10::ScalarType type = at::autocast::get_autocast_dtype(kAnydnn);
  if constexpr (Chosen == Policy::Float32Result) {
    c10::IValue& given = arguments[op.schema().argumentIndexWithName("dtype").value()];
    if (given.isNone() && at::autocast::is_eligible(arguments[0].toTensor(), kAnydnn)) {
      given = c10::kFloat;
    }
  } else {
    if constexpr (Chosen == Policy::Widest) {
      for_each_tensor(torch::jit::last(*stack, arguments.size()), [&](const at::Tensor& tensor) {
        type = at::autocast::prioritize(type, tensor, kAnydnn);
      });
    }
    cast_all(arguments, Chosen == Policy::Float32 ? c10::kFloat : type);
  }
  op.callBoxed(stack);
}

template <Policy Chosen>
void enlist(torch::Library& library, std::initializer_list<const char*> names) {
  for (std::string name : names) {
    if (const size_t comma = name.find(", "); comma != name.npos) name.replace(comma, 2, ".");
    library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<with_autocast<Chosen>>());
  }
}

}  // namespace

anydnn_dtype Call::autocast_type() {
  return at::autocast::is_autocast_enabled(kAnydnn)
             ? library_type(at::autocast::get_autocast_dtype(kAnydnn))
             : ANYDNN_NO_DTYPE;
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define NAME(...) #__VA_ARGS__,
  enlist<Policy::LowerPrecision>(m, {AT_FORALL_LOWER_PRECISION_FP(NAME)});
  enlist<Policy::Float32>(m, {AT_FORALL_FP32(NAME)});
  enlist<Policy::Float32>(m, {"norm.Scalar", "norm.ScalarOpt_dim", "binary_cross_entropy"});
  enlist<Policy::Float32Result>(m, {AT_FORALL_FP32_SET_OPT_DTYPE(NAME)});
  enlist<Policy::Widest>(m, {AT_FORALL_PROMOTE(NAME)});
#undef NAME
}

}  // namespace anydnn_torch
