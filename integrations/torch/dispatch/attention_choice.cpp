// Steers scaled_dot_product_attention to the fused kernel. What this leaves, ATen composes.
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

namespace anydnn_torch {
namespace {

int64_t choose(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
               const std::optional<at::Tensor>& mask, double, bool causal, std::optional<double>,
               bool grouped) {
  const auto is_batched = [&](const at::Tensor& x) {
    return !x.is_nested() && x.dim() == 4 && x.sym_size(0) == q.sym_size(0);
  };
  const bool fits = at::globalContext().userEnabledOverrideableSDP() && is_batched(q) &&
                    is_batched(k) && is_batched(v) && k.sym_size(1) == v.sym_size(1) &&
                    (grouped || k.sym_size(1) == q.sym_size(1)) && !(mask && causal);
  return static_cast<int64_t>(fits ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

[[maybe_unused]] const at::native::RegisterPRIVATEUSE1Dispatch kRegistered(
    at::native::_fused_sdp_choice_stub, choose);

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) { m.impl("_fused_sdp_choice", TORCH_FN(choose)); }

}  // namespace anydnn_torch
