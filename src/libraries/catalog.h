#pragma once

#include <list>
#include <mutex>

#include "libraries/library.h"

namespace anydnn::libraries {

/// The libraries of one device, each opened when it is first needed.
class Catalog {
 public:
  struct Opened {
    std::string_view name;
    Library* library;
  };

  /// Empty if libraries are disabled, or the device has no native interface.
  static Catalog& of(runtime::Device& device);

  bool empty() const { return entries_.empty(); }
  /// Opens nothing and waits for nothing.
  bool may_take(const Problem& problem) const;
  /// Those that may take the problem and are installed. Call it inside in_context().
  std::vector<Opened> open_for(const Problem& problem);
  /// Runs `work` in the device's context, with no other thread in the catalog's libraries.
  void in_context(const std::function<void()>& work);
  /// Opens them all. Gives each name with its version, or with the reason that it is not used.
  std::vector<std::pair<std::string, std::string>> report();

  /// For tests, while no plan is being tuned.
  void replace_providers(const std::vector<Provider>& providers);

 private:
  struct Entry {
    Provider provider;
    std::unique_ptr<Library> library;
    std::string status;  // empty until it has been tried
  };

  explicit Catalog(runtime::Device& device);
  void open(Entry& entry);

  runtime::NativeApi api_;
  std::string device_id_;
  std::mutex mutex_;
  std::list<Entry> entries_, replaced_;
};

}  // namespace anydnn::libraries
