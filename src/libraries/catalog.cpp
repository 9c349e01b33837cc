#include "libraries/catalog.h"

#include <algorithm>
#include <unordered_map>

#include "core/settings.h"
#include "libraries/loader.h"
#include "libraries/providers.h"

namespace anydnn::libraries {

Catalog& Catalog::of(runtime::Device& device) {
  static auto& catalogs = *new std::unordered_map<runtime::Device*, Catalog*>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  Catalog*& catalog = catalogs[&device];
  if (!catalog) catalog = new Catalog(device);
  return *catalog;
}

Catalog::Catalog(runtime::Device& device) : device_id_(device.info().id) {
  api_.in_context = [](const std::function<void()>& work) { work(); };
  if (!device.gpu()) api_.name = "cpu";
  if (device.gpu() && device.gpu()->native_api()) api_ = *device.gpu()->native_api();
  replace_providers(providers());
}

void Catalog::replace_providers(const std::vector<Provider>& providers) {
  replaced_.splice(replaced_.end(), entries_);  // their calls live on
  if (!settings().enabled(Feature::VendorLibraries)) return;
  for (const Provider& provider : providers) {
    if (provider.api == api_.name) entries_.push_back({provider});
  }
}

bool Catalog::may_take(const Problem& problem) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.provider.may_take(problem); });
}

void Catalog::in_context(const std::function<void()>& work) {
  std::scoped_lock lock(mutex_);
  api_.in_context(work);
}

void Catalog::open(Entry& entry) {
  if (!entry.status.empty()) return;
  try {
    entry.library = entry.provider.open(api_);
    await_jobs_at_exit();
    entry.status = entry.library->version();
  } catch (const Error& error) {
    entry.status = text("not used: {}", error.what());
  }
  log(LogLevel::Info, text("{}: {} {}", device_id_, entry.provider.name, entry.status));
}

std::vector<Catalog::Opened> Catalog::open_for(const Problem& problem) {
  std::vector<Opened> opened;
  for (Entry& entry : entries_) {
    if (!entry.provider.may_take(problem)) continue;
    open(entry);
    if (entry.library) opened.push_back({entry.provider.name, entry.library.get()});
  }
  return opened;
}

std::vector<std::pair<std::string, std::string>> Catalog::report() {
  std::vector<std::pair<std::string, std::string>> lines;
  in_context([&] {
    for (Entry& entry : entries_) {
      open(entry);
      lines.emplace_back(entry.provider.name, entry.status);
    }
  });
  return lines;
}

}  // namespace anydnn::libraries
