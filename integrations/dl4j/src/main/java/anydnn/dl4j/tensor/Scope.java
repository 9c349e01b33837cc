package anydnn.dl4j.tensor;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/**
 * Owns the tensors that a thread makes while it is innermost, and releases them when it ends.
 *
 * <p>The library fuses away only what is released before its work runs, so scopes are kept small,
 * and no temporary waits for the garbage collector.
 */
public final class Scope {
  private static final ThreadLocal<Scope> INNERMOST = new ThreadLocal<>();

  private final List<Tensor> owned = new ArrayList<>();

  private Scope() {}

  /** Runs work in a new scope. */
  public static void run(Runnable work) {
    get(
        () -> {
          work.run();
          return null;
        });
  }

  /** Runs work in a new scope. Its result may hold only {@link Tensor#retain retained} tensors. */
  public static <T> T get(Supplier<T> work) {
    Scope outer = INNERMOST.get();
    Scope scope = new Scope();
    INNERMOST.set(scope);
    try {
      return work.get();
    } finally {
      INNERMOST.set(outer);
      scope.owned.forEach(Tensor::close);
    }
  }

  /** Runs work in a new scope, and gives the present one a handle of its own to the result. */
  public static Tensor compute(Supplier<Tensor> work) {
    return own(get(() -> work.get().retain()));
  }

  /** Hands a retained tensor, or null, to the present scope. */
  public static Tensor own(Tensor tensor) {
    if (tensor != null) {
      INNERMOST.get().owned.add(tensor);
    }
    return tensor;
  }
}
