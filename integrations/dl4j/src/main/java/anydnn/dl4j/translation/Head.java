package anydnn.dl4j.translation;

import static anydnn.dl4j.translation.Signal.require;

import anydnn.dl4j.tensor.Tensor;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.conf.layers.FeedForwardLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.LossLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.nd4j.linalg.lossfunctions.ILossFunction;

/** An output layer. It works on rows: one for each example, or for each step of each sequence. */
final class Head {
  static final Table<Layer, Head> TABLE =
      new Table<Layer, Head>("output layer")
          .row(OutputLayer.class, layer -> new Head(layer, layer.getLossFn()))
          .row(RnnOutputLayer.class, layer -> new Head(layer, layer.getLossFn()))
          .row(LossLayer.class, layer -> new Head(layer, layer.getLossFn()));

  private final FeedForwardLayer layer;
  private final boolean hasWeights;
  private final boolean isRecurrent;
  private final Step dropout;
  private final UnaryOperator<Tensor> activation;
  private final Losses.Loss loss;

  private Head(FeedForwardLayer layer, ILossFunction function) {
    this.layer = layer;
    hasWeights = !(layer instanceof LossLayer);
    isRecurrent = layer instanceof RnnOutputLayer;
    dropout = hasWeights ? Dropouts.of(layer) : Step.NONE;
    activation = Activations.of(layer.getActivationFn());
    loss = Losses.of(function, layer.getActivationFn());
  }

  Signal output(Pass pass, Signal x, Tensor labelsMask) {
    Tensor z = project(pass, x);
    Tensor mask = rowMask(x, labelsMask, z);
    Tensor y = activation.apply(mask != null && hasWeights && !isRecurrent ? z.mul(mask) : z);
    Tensor rows = mask == null ? y : y.mul(mask);
    return x.with(isRecurrent ? Sequences.fromRows(rows, x.values.size(0)) : rows);
  }

  Objective objective(Pass pass, Signal x, Signal labels, long batchSize) {
    Tensor z = project(pass, x);
    Tensor mask = rowMask(x, labels.mask, z);
    if (mask != null && hasWeights) {
      // Deeplearning4j masks these values too, and a mask of examples scales their gradient once.
      z = mask.hasShape(z.shape()) ? z.mul(mask) : z.mul(mask).withGradientOf(z);
    }
    Tensor rows = isRecurrent ? stepsAsRows("labels", labels.values, x) : labels.values;
    return loss.of(pass, layer.getActivationFn(), z, labels.rearranged(rows, mask), batchSize);
  }

  private Tensor project(Pass pass, Signal x) {
    if (!hasWeights) {
      require(x.values.rank() == 2, "expected a matrix, got the shape %s", x.values);
      return x.values;
    }
    Tensor input = dropout.forward(pass, x).expect(isRecurrent ? 3 : 2, layer.getNIn());
    return Layers.linear(pass, isRecurrent ? Sequences.toRows(input) : input);
  }

  /** The features' mask stands in for the labels', except in sequences. */
  private Tensor rowMask(Signal x, Tensor labelsMask, Tensor z) {
    Tensor mask = labelsMask == null && !isRecurrent ? x.mask : labelsMask;
    if (mask == null) {
      return null;
    }
    if (isRecurrent) {
      mask = stepsAsRows("a mask", mask.rank() == 2 ? mask.apply("unsqueeze", 1) : mask, x);
    } else if (mask.rank() == 1) {
      mask = mask.reshape(-1, 1);
    }
    require(
        mask.hasShape(z.size(0), 1) || mask.hasShape(z.shape()),
        "a mask of shape %s does not fit outputs of shape %s",
        mask,
        z);
    return mask;
  }

  private static Tensor stepsAsRows(String what, Tensor steps, Signal x) {
    require(
        steps.rank() == 3 && steps.hasShape(x.values.size(0), steps.size(1), x.values.size(2)),
        "%s of shape %s cannot go with sequences of shape %s",
        what,
        steps,
        x.values);
    return Sequences.toRows(steps);
  }
}
