package anydnn.dl4j;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.NeuralNetwork;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** Trains a network on ND4J's CPU back end and on anydnn, and compares all that results. */
final class Parity {
  static final double TOLERANCE = 1e-4;
  static final int STEPS = 10;

  private Parity() {}

  /** Returns the trained copy on the device. */
  static MultiLayerNetwork check(MultiLayerNetwork stock, Supplier<DataSet> source) {
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    final INDArray start = stock.params().dup();
    for (DataSet batch : Data.repeat(STEPS, source)) {
      ours.fit(batch);
      stock.fit(batch.copy());
      assertSameScore(stock, ours);
    }
    DataSet test = source.get();
    INDArray mask = test.getFeaturesMaskArray();
    INDArray output = ours.output(test.getFeatures(), false, mask, test.getLabelsMaskArray());
    assertSameTraining(start, stock, ours);
    assertClose(
        "output", stock.output(test.getFeatures(), false, mask, test.getLabelsMaskArray()), output);
    return ours;
  }

  static ComputationGraph check(ComputationGraph stock, Supplier<MultiDataSet> source) {
    ComputationGraph ours = Anydnn.onDevice(stock);
    final INDArray start = stock.params().dup();
    for (MultiDataSet batch : Data.repeat(STEPS, source)) {
      ours.fit(batch);
      stock.fit(batch.copy());
      assertSameScore(stock, ours);
    }
    MultiDataSet test = source.get();
    List<INDArray> outputs = outputs(ours, test);
    assertSameTraining(start, stock, ours);
    for (int i = 0; i < outputs.size(); i++) {
      assertClose("output " + i, outputs(stock, test).get(i), outputs.get(i));
    }
    return ours;
  }

  static void assertSameTraining(INDArray start, NeuralNetwork stock, NeuralNetwork ours) {
    assertTrue(
        distance(start, stock.params()) > 10 * TOLERANCE,
        "a network that learned nothing would pass");
    assertSameState(stock, ours);
  }

  static void assertSameState(NeuralNetwork expected, NeuralNetwork actual) {
    assertClose("parameters", expected.params(), actual.params());
    if (expected.updaterState() != null) {
      assertClose("updater state", expected.updaterState(), actual.updaterState());
    }
  }

  static void assertClose(String what, INDArray expected, INDArray actual) {
    assertArrayEquals(expected.shape(), actual.shape(), what);
    assertEquals(0, distance(expected, actual), TOLERANCE, what);
  }

  /** The largest difference of any element, or NaN if there is one. */
  static double distance(INDArray a, INDArray b) {
    double largest = 0;
    for (float difference : a.sub(b).dup('c').data().asFloat()) {
      largest = Math.max(largest, Math.abs(difference));
    }
    return largest;
  }

  private static void assertSameScore(Model stock, Model ours) {
    assertTrue(Double.isFinite(stock.score()));
    assertEquals(stock.score(), ours.score(), TOLERANCE * Math.max(1, stock.score()), "score");
  }

  private static List<INDArray> outputs(ComputationGraph graph, MultiDataSet batch) {
    return List.of(
        graph.output(
            false,
            batch.getFeatures(),
            batch.getFeaturesMaskArrays(),
            batch.getLabelsMaskArrays()));
  }
}
