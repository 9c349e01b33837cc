#include "targets/target.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/fail.h"
#include "runtime/disk_cache.h"
#include "targets/programs.h"

namespace anydnn::targets {
namespace {

/// Change it with the way that figures are taken.
constexpr std::string_view kCacheKind = "figures-1";

Digest key_of(const Target& target, const Source& source) {
  return digest_of(text("{}\n{} {}\n{}", target.compiler, source.collected->kernel.subgroup_size,
                        source.collected->is_heavy(), source.text));
}

std::vector<Compiled> compile_or_blame(const Target& target, std::span<const Source> sources) {
  try {
    return target.compile(sources);
  } catch (const Error& error) {
    if (sources.size() > 1) {
      for (const Source& source : sources) compile_or_blame(target, {&source, 1});
    }
    fail(error.kind(), "{}: {}", sources[0].collected->name, error.what());
  }
}

}  // namespace

std::vector<Figures> figures_of(const Target& target, std::span<const Collected> kernels) {
  const char* listings = std::getenv("TARGETS_LISTINGS");
  std::vector<Figures> figures(kernels.size());
  std::vector<Source> missing;
  for (size_t i = 0; i < kernels.size(); ++i) {
    Source source{&kernels[i], target.print(kernels[i].kernel)};
    const auto cached = runtime::read_cache(kCacheKind, key_of(target, source));
    if (!listings && cached && cached->size() == sizeof(Figures)) {
      std::memcpy(&figures[i], cached->data(), sizeof(Figures));
    } else {
      missing.push_back(std::move(source));
    }
  }
  for (size_t first = 0; first < missing.size(); first += target.batch) {
    const auto batch =
        std::span(missing).subspan(first, std::min(target.batch, missing.size() - first));
    const std::vector<Compiled> results = compile_or_blame(target, batch);
    for (size_t i = 0; i < batch.size(); ++i) {
      const Collected& collected = *batch[i].collected;
      figures[&collected - kernels.data()] = results[i].figures;
      runtime::write_cache(kCacheKind, key_of(target, batch[i]),
                           {reinterpret_cast<const char*>(&results[i].figures), sizeof(Figures)});
      if (!listings) continue;
      write_file(text("{}/{}.source", listings, collected.name), batch[i].text);
      write_file(text("{}/{}.listing", listings, collected.name), results[i].listing);
    }
  }
  return figures;
}

std::string in_one_unit(std::span<const Source> sources, std::string_view entry_point) {
  std::string unit;
  for (size_t i = 0; i < sources.size(); ++i) {
    unit += text("#define {0} kernel{1}\nnamespace part{1} {{\n{2}}}\n#undef {0}\n", entry_point, i,
                 sources[i].text);
  }
  return unit;
}

int count_in(std::string_view content, std::string_view word) {
  int count = 0;
  for (size_t at = content.find(word); at != content.npos; at = content.find(word, at + 1)) ++count;
  return count;
}

}  // namespace anydnn::targets
