#include "kernels/sequence/thread_scan.h"

#include <algorithm>

#include "kernels/program/reducer.h"

namespace anydnn::kernels {

ThreadScan::Result ThreadScan::operator()(Value value, int count, int spacing) {
  constexpr int kReadsPerRound = 8;
  const Value id = b_.thread_id();
  Value before = identity_of(b_, op_, value.type());
  // Each round joins neighbouring teams, whose members all know their own team's total.
  for (; count > 1 && spacing < b_.subgroup_size(); spacing *= 2, count /= 2) {
    const Value other = b_.shuffle_xor(value, spacing);
    before = select((id & spacing) != 0, combine(op_, other, before), before);
    value = combine(op_, other, value);
  }
  while (count > 1) {
    if (!shared_) shared_ = b_.shared(value.type(), b_.threads());
    const int round = std::min(count, kReadsPerRound);
    const Value first = id & ~((round - 1) * spacing);
    shared_->store(id, value);
    b_.barrier();
    Value earlier = identity_of(b_, op_, value.type());
    value = shared_->load(first);
    for (int i = 1; i < round; ++i) {
      earlier = select(first + i * spacing == id, value, earlier);
      value = combine(op_, value, shared_->load(first + i * spacing));
    }
    b_.barrier();
    before = combine(op_, earlier, before);
    spacing *= round;
    count /= round;
  }
  return {before, value};
}

}  // namespace anydnn::kernels
