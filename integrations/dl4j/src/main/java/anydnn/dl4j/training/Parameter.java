package anydnn.dl4j.training;

import anydnn.dl4j.translation.Layout;
import org.deeplearning4j.nn.api.Layer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** One entry of a layer's table of parameters. */
final class Parameter {
  final Layer layer;
  final String name;
  final INDArray view;
  final Layout layout;

  /** Its place among the network's parameters. */
  final int number;

  /** Its place in the flat vector. */
  final long offset;

  /** False for a running statistic. */
  final boolean isLearned;

  Parameter(Layer layer, String name, int number, long offset) {
    this.layer = layer;
    this.name = name;
    this.number = number;
    this.offset = offset;
    view = layer.paramTable().get(name);
    layout = Layout.of(layer.getConfig(), name, view);
    isLearned = layer.updaterDivideByMinibatch(name);
  }
}
