// DLPack's capsules. The library speaks the versioned struct; libraries that ask for no version, or
// give none, use the plain one.
#include <dlpack/dlpack.h>

#include <type_traits>

#include "bindings.h"

namespace anydnn::python {
namespace {

using Versioned = DLManagedTensorVersioned;
using Plain = DLManagedTensor;

template <typename Managed>
constexpr const char* kName = std::is_same_v<Managed, Plain> ? "dltensor" : "dltensor_versioned";

/// The other struct for the same memory. Its deleter calls that of `from`.
template <typename To, typename From>
std::unique_ptr<To> converted(From* from) {
  auto to = std::make_unique<To>();
  if constexpr (std::is_same_v<To, Versioned>) to->version = {DLPACK_MAJOR_VERSION, 0};
  to->dl_tensor = from->dl_tensor;
  to->manager_ctx = from;
  to->deleter = [](To* self) {
    auto* inner = static_cast<From*>(self->manager_ctx);
    if (inner->deleter != nullptr) inner->deleter(inner);
    delete self;
  };
  return to;
}

/// A consumer renames the capsule, and with that takes over the deleter.
template <typename Managed>
nb::object capsule_for(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, kName<Managed>, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, kName<Managed>)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName<Managed>));
    unused->deleter(unused);
  }));
}

template <typename Managed>
Managed* contents_of(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), kName<Managed>)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kName<Managed>));
}

nb::object to_capsule(const Tensor& tensor, bool copy, bool versioned) {
  auto* managed = result_of<Versioned*>(anydnn_tensor_to_dlpack, handle_of(&tensor), copy);
  return versioned ? capsule_for(managed) : capsule_for(converted<Plain>(managed).release());
}

NewTensor from_capsule(nb::handle capsule) {
  if (auto* managed = contents_of<Versioned>(capsule)) {
    NewTensor tensor = tensor_from(anydnn_tensor_from_dlpack, managed);
    PyCapsule_SetName(capsule.ptr(), "used_dltensor_versioned");
    return tensor;
  }
  auto* plain = contents_of<Plain>(capsule);
  if (plain == nullptr) throw nb::type_error("from_dlpack: __dlpack__ gave no unused capsule");
  std::unique_ptr<Versioned> managed = converted<Versioned>(plain);
  NewTensor tensor = tensor_from(anydnn_tensor_from_dlpack, managed.get());
  std::ignore = managed.release();
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return tensor;
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("to_capsule", to_capsule, "tensor"_a, "copy"_a, "versioned"_a);
  module.def("from_capsule", from_capsule);
}

}  // namespace anydnn::python
