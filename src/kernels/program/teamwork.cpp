#include "kernels/program/teamwork.h"

#include <algorithm>
#include <utility>

namespace anydnn::kernels {
namespace {

/// More shared memory would leave room for fewer workgroups.
constexpr int kMostSharedBytes = 20 << 10;
constexpr int kReadsPerRound = 8;

}  // namespace

Values to_words(std::span<const Reducer> reducers, const Teamwork::States& states) {
  Values words;
  for (size_t i = 0; i < reducers.size(); ++i) {
    for (Value word : reducers[i].to_words(states[i])) words.push_back(word);
  }
  return words;
}

Teamwork::States from_words(std::span<const Reducer> reducers, std::span<const Value> words) {
  Teamwork::States states;
  for (const Reducer& reducer : reducers) {
    states.push_back(reducer.from_words(words));
    words = words.subspan(reducer.words());
  }
  return states;
}

Teamwork::States merge_all(std::span<const Reducer> reducers, Teamwork::States a,
                           const Teamwork::States& b) {
  for (size_t i = 0; i < reducers.size(); ++i) a[i] = reducers[i].merge(a[i], b[i]);
  return a;
}

Teamwork::States Teamwork::merge(std::span<const Reducer> reducers, States states, int spacing,
                                 int count) {
  for (; count > 1 && spacing < b_.subgroup_size(); spacing *= 2, count /= 2) {
    Values words = to_words(reducers, states);
    for (Value& word : words) word = b_.shuffle_xor(word, spacing);
    states = merge_all(reducers, states, from_words(reducers, words));
  }
  while (count > 1) {
    const int round = std::min(count, kReadsPerRound);
    const Value first = b_.thread_id() & ~((round - 1) * spacing);
    Values reads;
    for (int i = 0; i < round; ++i) reads.push_back(first + i * spacing);
    states = exchange(reducers, {states}, {b_.thread_id()}, reads, b_.threads());
    spacing *= round;
    count /= round;
  }
  return states;
}

Teamwork::States Teamwork::spread_lanes(std::span<const Reducer> reducers,
                                        const std::vector<States>& lanes, int columns) {
  const int pitch = b_.threads() + columns;  // the padding puts lanes in different banks
  const Value id = b_.thread_id(), lane = id / columns % width_;
  const Value first = lane * pitch + id - lane * columns;
  Values writes, reads;
  for (int i = 0; i < width_; ++i) {
    writes.push_back(id + i * pitch);
    reads.push_back(first + i * columns);
  }
  return exchange(reducers, lanes, writes, reads, width_ * pitch);
}

Teamwork::States Teamwork::exchange(std::span<const Reducer> reducers,
                                    const std::vector<States>& states, const Values& writes,
                                    const Values& reads, int plane) {
  if (!shared_) {  // the first exchange is the largest
    const int limit = std::min(b_.capabilities().shared_bytes, kMostSharedBytes) / 4;
    capacity_ = plane * std::clamp(limit / plane, 1, words_);
    shared_ = b_.shared(Type::U32, capacity_);
  }
  std::vector<Values> sent, received(reads.size());
  sent.reserve(states.size());
  for (const States& item : states) sent.push_back(to_words(reducers, item));
  const int total = static_cast<int>(sent[0].size()), batch = capacity_ / plane;
  for (int first = 0; first < total; first += batch) {
    const int count = std::min(batch, total - first);
    if (std::exchange(in_use_, true)) b_.barrier();
    for (int word = 0; word < count; ++word) {
      for (size_t i = 0; i < writes.size(); ++i) {
        shared_->store(writes[i] + word * plane, sent[i][first + word]);
      }
    }
    b_.barrier();
    for (int word = 0; word < count; ++word) {
      for (size_t i = 0; i < reads.size(); ++i) {
        received[i].push_back(shared_->load(reads[i] + word * plane));
      }
    }
  }
  States result = from_words(reducers, received[0]);
  for (size_t i = 1; i < reads.size(); ++i) {
    result = merge_all(reducers, result, from_words(reducers, received[i]));
  }
  return result;
}

}  // namespace anydnn::kernels
