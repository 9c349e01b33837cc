// Named tensors and text, and the files that hold them.
#include <memory>

#include "anydnn/safetensors.h"
#include "capi/boundary.h"

using namespace anydnn;
using namespace anydnn::capi;

namespace {

struct OwnedEntries : anydnn_entries {
  std::map<std::string, anydnn_tensor> handles;
  Metadata texts;
  std::vector<anydnn_entry> all;
};

}  // namespace

NamedValues capi::named_values(const anydnn_entry* entries, size_t count) {
  NamedValues values;
  for (const anydnn_entry& entry : checked(entries, count, "entries")) {
    const char* name = &checked(entry.name, "an entry's name");
    require((entry.tensor == nullptr) != (entry.text == nullptr),
            "the entry '{}' must hold either a tensor or text", name);
    const bool added = entry.tensor ? values.tensors.emplace(name, entry.tensor->tensor).second
                                    : values.texts.emplace(name, entry.text).second;
    require(added, "two entries are named '{}'", name);
  }
  return values;
}

const anydnn_entries* capi::entries_for(const StateDict& tensors, const Metadata& texts) {
  auto entries = std::make_unique<OwnedEntries>();
  for (const auto& [name, tensor] : tensors) entries->handles[name] = {tensor};
  entries->texts = texts;
  for (const auto& [name, handle] : entries->handles)
    entries->all.push_back({name.c_str(), &handle, nullptr});
  for (const auto& [name, text] : entries->texts)
    entries->all.push_back({name.c_str(), nullptr, text.c_str()});
  entries->items = entries->all.data();
  entries->count = entries->all.size();
  return entries.release();
}

void anydnn_entries_release(const anydnn_entries* entries) {
  delete static_cast<const OwnedEntries*>(entries);
}

anydnn_status anydnn_safetensors_save(const char* path, const anydnn_entry* entries, size_t count) {
  return guarded(__func__, [&] {
    const NamedValues values = named_values(entries, count);
    safetensors::save(&checked(path, "path"), values.tensors, values.texts);
  });
}

anydnn_status anydnn_safetensors_load(const char* path, anydnn_device* device,
                                      const anydnn_entries** entries) {
  return guarded(__func__, [&] {
    const anydnn_entries*& place = checked(entries, "entries");
    const safetensors::Contents contents =
        safetensors::load(&checked(path, "path"), device_of(device));
    place = entries_for(contents.tensors, contents.metadata);
  });
}
