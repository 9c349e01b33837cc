package anydnn.dl4j;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.DoubleSupplier;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.deeplearning4j.datasets.iterator.ExistingDataSetIterator;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/** Random data that is the same in every run. */
final class Data {
  private final Random random = new Random(1);

  INDArray uniform(double low, double high, long... shape) {
    return array(() -> low + (high - low) * random.nextDouble(), shape);
  }

  INDArray features(long... shape) {
    return uniform(-1, 1, shape);
  }

  INDArray integers(int bound, long... shape) {
    return array(() -> random.nextInt(bound), shape);
  }

  INDArray oneHot(int rows, int classes) {
    float[][] values = new float[rows][classes];
    for (float[] row : values) {
      row[random.nextInt(classes)] = 1;
    }
    return Nd4j.createFromArray(values);
  }

  INDArray oneHotSteps(int batch, int classes, int steps) {
    return oneHot(batch * steps, classes).reshape(batch, steps, classes).permute(0, 2, 1).dup('f');
  }

  /** Sequences of random lengths, which either start together or end together. */
  INDArray lengths(int batch, int steps, boolean alignEnds) {
    float[][] mask = new float[batch][steps];
    for (float[] row : mask) {
      for (int step = random.nextInt(steps); step >= 0; step--) {
        row[alignEnds ? steps - 1 - step : step] = 1;
      }
    }
    return Nd4j.createFromArray(mask);
  }

  DataSet classes(int classes, long... shape) {
    return new DataSet(features(shape), oneHot((int) shape[0], classes));
  }

  /** Batches for {@link Models#perceptron}. */
  List<DataSet> rows(int count) {
    return repeat(count, () -> classes(3, 8, 5));
  }

  static <T> List<T> repeat(int count, Supplier<T> batch) {
    List<T> batches = new ArrayList<>();
    while (batches.size() < count) {
      batches.add(batch.get());
    }
    return batches;
  }

  static DataSetIterator iterator(List<DataSet> batches, boolean prefetched) {
    return new ExistingDataSetIterator(batches) {
      @Override
      public boolean asyncSupported() {
        return prefetched;
      }
    };
  }

  private static INDArray array(DoubleSupplier source, long... shape) {
    float[] values = new float[(int) LongStream.of(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) source.getAsDouble();
    }
    return Nd4j.createFromArray(values).reshape(shape);
  }
}
