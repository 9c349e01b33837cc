package anydnn.dl4j;

import java.util.Map;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Updater;
import org.deeplearning4j.nn.gradient.Gradient;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;

/** What the two kinds of network on a device share. */
final class Networks {
  private Networks() {}

  /**
   * Networks by element: an embedding from word vectors lies in its flat vector in another order.
   */
  static void copyParameters(Layer[] from, Layer[] to) {
    for (int i = 0; i < from.length; i++) {
      Map<String, INDArray> table = to[i].paramTable();
      from[i].paramTable().forEach((name, values) -> table.get(name).assign(values));
    }
  }

  static void copyState(Updater from, Supplier<Updater> to) {
    if (from != null && from.getStateViewArray() != null) {
      INDArray state = to.get().getStateViewArray();
      state.assign(from.getStateViewArray().reshape(state.shape()));
    }
  }

  /** Unlike the constructor, checks nothing: the program does that, with better words. */
  static MultiDataSet batch(
      INDArray[] features, INDArray[] labels, INDArray[] featuresMasks, INDArray[] labelsMasks) {
    MultiDataSet batch = new MultiDataSet();
    batch.setFeatures(features);
    batch.setLabels(labels);
    batch.setFeaturesMaskArrays(featuresMasks);
    batch.setLabelsMaskArray(labelsMasks);
    return batch;
  }

  static Gradient fetched(Gradient gradient) {
    if (gradient == null) {
      throw new IllegalStateException(
          "there is no gradient on the host: fit fetches it only for a listener that overrides "
              + "onBackwardPass or onGradientCalculation");
    }
    return gradient;
  }

  static UnsupportedOperationException refusal(String method) {
    return new UnsupportedOperationException("a network on anydnn does not support " + method);
  }
}
