#include "tensor/expansion.h"

#include <bit>
#include <mutex>

#include "anydnn/autograd.h"
#include "core/recent.h"
#include "graph/switches.h"
#include "tensor/function.h"

namespace anydnn::ops {
namespace {

constexpr size_t kMostNodes = 1 << 15;  // about 20 MiB
/// Leaves room for the largest value, and the lengths of a few lists.
constexpr int kSpareWords = 32;

struct Cache {
  std::mutex mutex;
  Recent<std::shared_ptr<const Function>> functions{kMostNodes};
};

Cache& cache() {
  static auto& instance = *new Cache;
  return instance;
}

/// Such a call never comes again.
bool is_random_key(Scalar number) {
  if (number.dtype() != DType::Int64) return false;
  const auto high = number.as<int64_t>() >> 32;
  return high != 0 && high != -1;
}

}  // namespace

Expansion::Expansion(const Operation& operation, Pass pass, Values values)
    : is_regular_(operation.definition().is_listed && !operation.definition().is_view &&
                  !graph::Draft::current()) {
  add_word(reinterpret_cast<uintptr_t>(&operation));
  add_word(static_cast<int>(pass) | graph::switches().deterministic << 8 |
           static_cast<int>(autocast_type().value_or(DType::Bool)) << 16);
  if (!is_regular_) return;
  // That pass works on copies of the values, by which a draft would not know them.
  add(values, pass == Pass::BackwardAlone ? 0 : operation.definition().open_numbers);
}

void Expansion::add_value(const Value& value, bool is_open) {
  is_regular_ &= word_count_ + kSpareWords < kMostWords && array_count_ < kMostArrays;
  if (!is_regular_) return;
  add_word(static_cast<int>(value.kind) | static_cast<int>(value.number.dtype()) << 8);
  switch (value.kind) {
    case Value::Kind::None: break;
    case Value::Kind::Array: add_array(*value.array); break;
    case Value::Kind::Number:
      if (is_open && value.number.dtype() == DType::Float64) {
        open_numbers_[open_count_++] = &value.number;
        break;
      }
      is_regular_ = !is_random_key(value.number);
      add_word(value.number.dtype() == DType::Float64
                   ? std::bit_cast<uint64_t>(value.number.as<double>())
                   : value.number.as<uint64_t>());
      break;
    case Value::Kind::List:
      add_word(value.list->size());
      for (int64_t item : *value.list) add_word(item);
      break;
    case Value::Kind::Device: add_word(reinterpret_cast<uintptr_t>(value.device)); break;
  }
}

void Expansion::add_array(const Array& array) {
  arrays_[array_count_] = &array;
  int first_alias = 0;
  while (arrays_[first_alias]->storage != array.storage) ++first_alias;
  ++array_count_;
  const int rank = array.rank();
  words_[word_count_ - 1] |= static_cast<uint64_t>(static_cast<int>(array.dtype) | rank << 8 |
                                                   first_alias << 16 | array.is_positions << 24)
                             << 16;
  uint64_t* word = words_ + word_count_;
  *word++ = reinterpret_cast<uintptr_t>(array.device);
  *word++ = array.storage ? array.storage->bytes : UINT64_MAX;
  *word++ = array.layout.offset;
  for (int axis = 0; axis < rank; ++axis) {
    *word++ = array.layout.sizes[axis];
    *word++ = array.layout.strides[axis];
  }
  word_count_ = static_cast<int>(word - words_);
}

std::shared_ptr<const Function> Expansion::trace(Lower lower, const void* context) const try {
  FunctionBuilder builder(ArrayList(arrays_, array_count_), graph::Draft::Mode::Defers,
                          {open_numbers_, open_count_});
  const std::vector<Array> results = lower(context);
  std::vector<const Array*> outputs;
  outputs.reserve(results.size());
  for (const Array& result : results) outputs.push_back(&result);
  return std::make_shared<const Function>(builder.finish(outputs));
} catch (const graph::Draft::Interrupted&) {
  return nullptr;
}

std::vector<Array> Expansion::run(Lower lower, const void* context) {
  if (!is_regular_) return lower(context);
  const Digest key = digest_of(std::as_bytes(std::span(words_, word_count_)));
  auto& [mutex, functions] = cache();
  std::shared_ptr<const Function> function;
  std::unique_lock lock(mutex);
  if (const auto* known = functions.find(key)) {
    function = *known;
  } else {
    lock.unlock();
    function = trace(lower, context);
    lock.lock();
    functions.add(key, function, 2 + (function ? function->node_count() : 0));
  }
  lock.unlock();
  if (!function) return lower(context);
  return function->call(ArrayList(arrays_, array_count_), {}, {open_numbers_, open_count_});
}

}  // namespace anydnn::ops
