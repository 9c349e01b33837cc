#include "libraries/cudnn/api.h"

#include <algorithm>
#include <array>

namespace anydnn::libraries::cudnn {

Api::Api(const runtime::Library& library) {
  library.need(version, "cudnnGetVersion");
  library.need(cuda_version, "cudnnGetCudartVersion");
  library.need(status_name, "cudnnGetErrorString");
  library.need(last_error, "cudnnGetLastErrorString");
  library.need(create_handle, "cudnnCreate");
  library.need(set_stream, "cudnnSetStream");
  library.need(create, "cudnnBackendCreateDescriptor");
  library.need(destroy, "cudnnBackendDestroyDescriptor");
  library.need(finalize, "cudnnBackendFinalize");
  library.need(set, "cudnnBackendSetAttribute");
  library.need(get, "cudnnBackendGetAttribute");
  library.need(execute, "cudnnBackendExecute");
}

void Api::check(Status status, std::string_view action) const {
  if (status == 0) return;
  std::array<char, 512> detail = {};
  last_error(detail.data(), detail.size() - 1);
  fail(ErrorKind::Device, "{} gave {}: {}", action, status_name(status), detail.data());
}

Descriptor::State::~State() {
  if (raw) api.destroy(raw);
}

Descriptor::Descriptor(const Api& api, Kind kind) : state_(new State{api, kind}) {
  api.check(api.create(kind, &state_->raw), "cudnnBackendCreateDescriptor");
}

Descriptor& Descriptor::set(Attribute attribute, Element element, int64_t count,
                            const void* values) {
  if (const Status status = state_->api.set(raw(), attribute, element, count, values))
    state_->api.check(status, text("setting attribute {}", static_cast<int>(attribute)));
  return *this;
}

Descriptor& Descriptor::set(Attribute attribute, const Dims& values) {
  return set(attribute, Element::Int64, values.size(), values.begin());
}

Descriptor& Descriptor::set(Attribute attribute, const Descriptor& other) {
  return set_all(attribute, std::span(&other, 1));
}

Descriptor& Descriptor::set_all(Attribute attribute, std::span<const Descriptor> others) {
  std::vector<void*> pointers;
  for (const Descriptor& other : others) {
    pointers.push_back(other.raw());
    state_->kept.push_back(other.state_);
  }
  return set(attribute, Element::Descriptor, std::ssize(pointers),
             static_cast<void*>(pointers.data()));
}

Descriptor& Descriptor::finalize() {
  if (const Status status = state_->api.finalize(raw()))
    state_->api.check(status,
                      text("finalizing a descriptor of type {}", static_cast<int>(state_->kind)));
  return *this;
}

int64_t Descriptor::fetch(Attribute attribute, Element element, int64_t most, void* values) const {
  int64_t count = 0;
  if (const Status status = state_->api.get(raw(), attribute, element, most, &count, values))
    state_->api.check(status, text("reading attribute {}", static_cast<int>(attribute)));
  return values ? std::min(count, most) : count;
}

int64_t Descriptor::count(Attribute attribute, Element element) const {
  return fetch(attribute, element, 0, nullptr);
}

std::vector<Descriptor> Descriptor::get(Attribute attribute, Kind kind, int64_t most) const {
  if (most == 0) return {};
  std::vector<Descriptor> results;
  std::vector<void*> pointers;
  while (std::ssize(results) < most) {
    pointers.push_back(results.emplace_back(state_->api, kind).raw());
    results.back().state_->kept.push_back(state_);
  }
  results.erase(results.begin() + fetch(attribute, Element::Descriptor, most,
                                        static_cast<void*>(pointers.data())),
                results.end());
  return results;
}

}  // namespace anydnn::libraries::cudnn
