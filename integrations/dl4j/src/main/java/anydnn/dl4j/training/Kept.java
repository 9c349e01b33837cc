package anydnn.dl4j.training;

import anydnn.dl4j.tensor.Tensor;
import java.lang.ref.Cleaner;
import java.util.ArrayList;
import java.util.List;

/** Tensors that outlive a step. They are released by {@link #clear}, or else with their network. */
final class Kept {
  private static final Cleaner CLEANER = Cleaner.create();

  private final List<Tensor> tensors = new ArrayList<>();

  Kept() {
    List<Tensor> remains = tensors;
    CLEANER.register(this, () -> remains.forEach(Tensor::close));
  }

  void add(Tensor tensor) {
    tensors.add(tensor.retain());
  }

  List<Tensor> all() {
    return tensors;
  }

  void clear() {
    tensors.forEach(Tensor::close);
    tensors.clear();
  }
}
