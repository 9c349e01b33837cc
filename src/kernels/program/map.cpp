#include "core/integers.h"
#include "kernels/program/evaluator.h"
#include "kernels/program/program.h"

namespace anydnn::kernels {

void lower_map(const Program& program, Lowering& lowering) {
  const int axis = program.sizes.size() - 1;
  const int width = preferred_width(program, axis);
  const int64_t elements = program.sizes.product(), vectors = elements / width;
  // Narrow accesses need several in flight per thread to fill the memory bus.
  const int repeats = width <= 2 && vectors > 4 * saturating_threads(lowering.capabilities) ? 4 : 1;

  KernelBuilder b(lowering, default_threads(lowering.capabilities));
  const Evaluator evaluator(b, program, axis);
  const Unraveller unravel = b.unraveller(program.sizes);
  const Value end = b.size(elements);
  std::vector<Evaluator::Point> points;
  for (int i = 0; i < repeats; ++i) {
    const Value index = ((b.group_id() * repeats + i) * b.threads() + b.thread_id()) * width;
    points.push_back(evaluator.point(unravel(min(index, end - width)), width, index < end));
  }
  evaluator.store(points, false);
  b.launch(ceil_div(vectors, repeats * b.threads()), bytes_moved(program),
           static_cast<double>(elements) * program.steps.size());
}

}  // namespace anydnn::kernels
