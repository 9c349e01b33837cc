#include "graph/arena.h"

#include <algorithm>
#include <functional>

#include "core/integers.h"
#include "runtime/memory.h"

namespace anydnn::graph {

std::vector<uint64_t> place_in_arenas(std::vector<Temporary>& temporaries, uint64_t arena_limit) {
  std::ranges::stable_sort(temporaries, std::greater(), &Temporary::bytes);
  std::vector<uint64_t> sizes;
  std::vector<std::vector<const Temporary*>> placed;  // per arena, by rising offset
  for (Temporary& item : temporaries) {
    for (item.arena = 0;; ++item.arena) {
      if (item.arena == sizes.size()) {
        sizes.push_back(item.bytes);
        placed.emplace_back();
      }
      item.offset = 0;
      for (const Temporary* other : placed[item.arena]) {
        if (other->last_wave < item.first_wave || item.last_wave < other->first_wave) continue;
        if (item.offset + item.bytes <= other->offset) break;
        const uint64_t end = round_up(other->offset + other->bytes, runtime::kBlockAlignment);
        item.offset = std::max(item.offset, end);
      }
      if (item.offset + item.bytes <= std::max(arena_limit, sizes[item.arena])) break;
    }
    sizes[item.arena] = std::max(sizes[item.arena], item.offset + item.bytes);
    std::vector<const Temporary*>& list = placed[item.arena];
    list.insert(std::ranges::upper_bound(list, item.offset, {}, &Temporary::offset), &item);
  }
  return sizes;
}

}  // namespace anydnn::graph
