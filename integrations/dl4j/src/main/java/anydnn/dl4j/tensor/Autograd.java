package anydnn.dl4j.tensor;

import static anydnn.dl4j.tensor.Library.check;

import anydnn.dl4j.capi.Capi;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.PointerPointer;

/** The library's automatic differentiation. */
public final class Autograd {
  private Autograd() {}

  public static void follow(Tensor leaf) {
    check(Capi.anydnn_tensor_set_requires_grad(leaf.handle(), true));
  }

  /** Runs work with this thread's recording of gradients on or off. */
  public static <T> T with(boolean enabled, Supplier<T> work) {
    boolean before = Capi.anydnn_grad_enabled();
    Capi.anydnn_set_grad_enabled(enabled);
    try {
      return work.get();
    } finally {
      Capi.anydnn_set_grad_enabled(before);
    }
  }

  /** Carries the roots' gradients back to the leaves. A leaf that none reaches gets null. */
  public static List<Tensor> gradients(
      List<Tensor> roots, List<Tensor> seeds, List<Tensor> leaves) {
    Frame frame = Frame.own();
    // The roots, the seeds, the leaves, and room for the results.
    long[] handles = new long[2 * (roots.size() + leaves.size())];
    int count = 0;
    for (List<Tensor> tensors : List.of(roots, seeds, leaves)) {
      for (Tensor tensor : tensors) {
        handles[count++] = tensor.handle().address();
      }
    }
    LongPointer list = frame.list(handles);
    check(
        Capi.anydnn_gradients(
            from(list, 0),
            from(list, roots.size()),
            roots.size(),
            from(list, 2L * roots.size()),
            leaves.size(),
            false,
            from(list, count)));
    List<Tensor> gradients = new ArrayList<>();
    while (count < handles.length) {
      gradients.add(Scope.own(Tensor.at(frame.listed(count++))));
    }
    return gradients;
  }

  private static PointerPointer<?> from(LongPointer list, long position) {
    return new PointerPointer<>(list.getPointer(position));
  }
}
