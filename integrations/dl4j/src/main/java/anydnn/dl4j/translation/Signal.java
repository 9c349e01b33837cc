package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Scope;
import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import java.lang.ref.Reference;
import java.nio.FloatBuffer;
import java.util.function.DoublePredicate;
import java.util.function.Supplier;
import org.nd4j.linalg.api.ndarray.INDArray;

/** What flows between vertices: values in Deeplearning4j's shapes, and perhaps their mask. */
final class Signal {
  final Tensor values;
  final Tensor mask;

  /** The same numbers on the host, in any order, if they came from there. */
  private final INDArray origin;

  Signal(Tensor values, Tensor mask) {
    this(values, mask, null);
  }

  Signal(Tensor values, Tensor mask, INDArray origin) {
    this.values = values;
    this.mask = mask;
    this.origin = origin;
  }

  /** Runs work in a scope of its own, and hands its result to the present one. */
  static Signal compute(Supplier<Signal> work) {
    Signal result =
        Scope.get(
            () -> {
              Signal made = work.get();
              return made.rearranged(
                  made.values.retain(), made.mask == null ? null : made.mask.retain());
            });
    Scope.own(result.values);
    Scope.own(result.mask);
    return result;
  }

  static void require(boolean condition, String format, Object... arguments) {
    if (!condition) {
      throw new IllegalArgumentException(String.format(format, arguments));
    }
  }

  /** Checks every element of an array on the host, where that costs the device no wait. */
  static void requireEach(INDArray array, DoublePredicate test, Supplier<String> expected) {
    INDArray dense = Transfer.dense(array);
    FloatBuffer numbers = Transfer.pointer(dense, 0, dense.length()).asBuffer();
    while (numbers.hasRemaining()) {
      float number = numbers.get();
      if (!test.test(number)) {
        throw new IllegalArgumentException("expected " + expected.get() + ", got " + number);
      }
    }
    Reference.reachabilityFence(dense);
  }

  Signal with(Tensor newValues) {
    return new Signal(newValues, mask);
  }

  Signal rearranged(Tensor sameValues, Tensor newMask) {
    return new Signal(sameValues, newMask, origin);
  }

  /**
   * Returns the values, after checking that they have this rank, and this size along dimension 1.
   */
  Tensor expect(int rank, long width) {
    require(
        values.rank() == rank && values.size(1) == width,
        "expected an input of rank %d with size(1) = %d, got the shape %s",
        rank,
        width,
        values);
    return values;
  }

  /** Returns the values as indices. A bad one is refused now, before it can spoil a step. */
  Tensor indicesBelow(long limit) {
    requireEach(
        origin == null ? Transfer.download(values) : origin,
        index -> index >= 0 && index < limit,
        () -> "an index from 0 to " + (limit - 1));
    return values.detach().toIndices();
  }

  /** Zeroes the rows of a matrix that the mask leaves out. */
  Signal maskingRows(Tensor rows) {
    if (mask == null) {
      return with(rows);
    }
    require(
        rows.rank() == 2 && mask.hasShape(rows.size(0), 1),
        "values of shape %s need a mask with one column, got the shape %s",
        rows,
        mask);
    return with(rows.mul(mask));
  }

  /** Returns the mask of a sequence [batch, width, time] as [batch, 1, time]. */
  Tensor stepMask() {
    require(
        values.rank() == 3 && mask.hasShape(values.size(0), values.size(2)),
        "a mask of shape %s does not fit a sequence of shape %s",
        mask,
        values);
    return mask.apply("unsqueeze", 1);
  }
}
