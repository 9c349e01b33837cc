// torch.distributed for the device's tensors: a collective runs on copies of them in host memory,
// which gloo can reach, and its results are copied back.
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "device/copy.h"
#include "device/storage.h"

namespace anydnn_torch {
namespace {

using c10::IValue;

/// `value` with each tensor in it, in lists of any depth, passed through `replace`.
IValue with_tensors(const IValue& value,
                    const std::function<at::Tensor(const at::Tensor&)>& replace) {
  if (value.isTensor()) return replace(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& item : value.toListRef()) list.push_back(with_tensors(item, replace));
  return list;
}

/// A call's tensors, with their copies on the host.
class Staging {
 public:
  at::Tensor add(const at::Tensor& tensor, bool is_read, bool is_written) {
    if (!tensor.defined() || tensor.device().type() != kAnydnn) return tensor;
    at::Tensor host = at::empty(tensor.sizes(), tensor.options().device(c10::kCPU));
    if (is_read) copy_tensor(host, tensor);
    return pairs_.emplace_back(Pair{tensor, std::move(host), is_written}).host;
  }

  /// `value` with the device's tensors in place of their copies.
  IValue restored(const IValue& value) const {
    return with_tensors(value, [&](const at::Tensor& host) {
      const auto is_it = [&](const Pair& pair) { return pair.host.is_same(host); };
      const auto found = std::ranges::find_if(pairs_, is_it);
      return found != pairs_.end() ? found->tensor : host;
    });
  }

  void write_back() {
    std::call_once(written_, [&] {
      const at::AutoDispatchBelowADInplaceOrView guard;
      for (const Pair& pair : pairs_) {
        if (pair.is_written) write(pair.tensor, pair.host);
      }
    });
  }

 private:
  struct Pair {
    at::Tensor tensor, host;
    bool is_written;
  };

  /// A bucket of gradients arrives on gloo's thread, in the midst of the backward pass. A copy
  /// would fall at another place on the tape in every step, and no plan would be used twice.
  static void write(const at::Tensor& tensor, const at::Tensor& host) {
    if (tensor.numel() == 0 || !tensor.is_contiguous() || !fills_storage(tensor)) {
      return copy_tensor(tensor, host);
    }
    adopt(*tensor.storage().unsafeGetStorageImpl(),
          upload(host, open_device(tensor.device().index())), host.strides());
  }

  std::vector<Pair> pairs_;
  std::once_flag written_;
};

/// Complete once the host's work is, and its results are on the device.
class StagedWork final : public c10d::Work {
 public:
  StagedWork(c10::intrusive_ptr<Work> inner, std::shared_ptr<Staging> staging)
      : Work(-1, inner->retrieveOpType()), inner_(std::move(inner)), staging_(std::move(staging)) {}

  bool wait(std::chrono::milliseconds timeout) override {
    const bool done = inner_->wait(timeout);
    if (done) staging_->write_back();
    return done;
  }
  bool isCompleted() override {
    const bool done = inner_->isCompleted();
    if (done && inner_->isSuccess()) staging_->write_back();
    return done;
  }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    const auto future = inner_->getFuture();
    const auto finish = [staging = staging_](c10::ivalue::Future& done) {
      const IValue value = done.value();  // or its error
      staging->write_back();
      return staging->restored(value);
    };
    return future->then(finish, future->elementType());
  }
  std::vector<at::Tensor> result() override {
    return staging_->restored(inner_->result()).toTensorVector();
  }
  bool isSuccess() const override { return inner_->isSuccess(); }
  std::exception_ptr exception() const override { return inner_->exception(); }
  int sourceRank() const override { return inner_->sourceRank(); }
  uint64_t getSequencenumber() const override { return inner_->getSequencenumber(); }
  void abort() override { inner_->abort(); }

 private:
  c10::intrusive_ptr<Work> inner_;
  std::shared_ptr<Staging> staging_;
};

/// The schemas do not mark what is written. It is the first argument, of every collective whose
/// name ends in an underscore, and one that is called "output" is not read.
void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto staging = std::make_shared<Staging>();
  const auto arguments = std::span(*stack).last(schema.arguments().size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_read = !schema.arguments()[i].name().starts_with("output");
    const bool is_written = i == 0 && schema.name().ends_with('_');
    arguments[i] = with_tensors(arguments[i], [&](const at::Tensor& tensor) {
      return staging->add(tensor, is_read, is_written);
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);

  for (IValue& result : std::span(*stack).last(schema.returns().size())) {
    result = staging->restored(result);
  }
  if (auto work = stack->back().toCustomClass<c10d::Work>()) {
    stack->back() =
        c10::intrusive_ptr<c10d::Work>(c10::make_intrusive<StagedWork>(std::move(work), staging));
  } else {
    staging->write_back();
  }
}

struct Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

/// Replaces PyTorch's own kernels for the device, which would hand its tensors to gloo as they are.
void install_collectives() {
  Silence silence;  // PyTorch warns of a replaced kernel
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  static auto& library = *new torch::Library(torch::Library::IMPL, "c10d",
                                             c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!name.name.starts_with("c10d::")) continue;
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (op && op->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<run_on_host>());
    }
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(anydnn, m) { m.def("install_collectives", install_collectives); }

}  // namespace anydnn_torch
