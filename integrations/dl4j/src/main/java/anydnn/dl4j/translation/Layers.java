package anydnn.dl4j.translation;

import static anydnn.dl4j.translation.Signal.require;

import anydnn.dl4j.tensor.Tensor;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.Convolution2D;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.DropoutLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.FeedForwardLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.Pooling2D;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.ZeroPaddingLayer;

/**
 * The layers that are not output layers. Each applies dropout, an activation and a mask only where
 * Deeplearning4j's does: a network's defaults reach many layers that make no use of them.
 */
final class Layers {
  /** Indices arrive as floats, which hold no larger ones exactly. */
  private static final long MOST_EMBEDDINGS = 1 << 24;

  private static final Table<Layer, Step> TABLE =
      new Table<Layer, Step>("layer")
          .row(DenseLayer.class, Layers::dense)
          .row(ActivationLayer.class, Layers::activation)
          .row(DropoutLayer.class, Layers::dropout)
          .row(EmbeddingLayer.class, Layers::embedding)
          .row(EmbeddingSequenceLayer.class, Layers::embeddingSequence)
          .row(BatchNormalization.class, BatchNorm::new)
          .row(ConvolutionLayer.class, Images::convolution)
          .row(Convolution2D.class, Images::convolution)
          .row(SubsamplingLayer.class, Images::subsampling)
          .row(Pooling2D.class, Images::subsampling)
          .row(ZeroPaddingLayer.class, Images::zeroPadding)
          .row(GlobalPoolingLayer.class, GlobalPooling::new)
          .row(LSTM.class, layer -> Sequences.lstm(layer, false));

  private static final Table<Layer, Step> INSIDE_LAST_TIME_STEP =
      new Table<Layer, Step>("wrapped layer").row(LSTM.class, layer -> Sequences.lstm(layer, true));

  private Layers() {}

  static Step of(Layer layer) {
    return TABLE.translate(layer);
  }

  static Step lastStepOf(Layer layer) {
    return INSIDE_LAST_TIME_STEP.translate(layer).then((pass, x) -> Sequences.lastStep(x));
  }

  static Tensor linear(Pass pass, Tensor x) {
    return x.apply("linear", pass.parameter("W"), pass.parameter("b"));
  }

  private static Step dense(DenseLayer layer) {
    UnaryOperator<Tensor> activation = Activations.of(layer.getActivationFn());
    return Dropouts.of(layer)
        .then(
            (pass, x) ->
                x.maskingRows(activation.apply(linear(pass, x.expect(2, layer.getNIn())))));
  }

  private static Step activation(ActivationLayer layer) {
    UnaryOperator<Tensor> activation = Activations.of(layer.getActivationFn());
    return (pass, x) -> x.with(activation.apply(x.values));
  }

  private static Step dropout(DropoutLayer layer) {
    return Dropouts.of(layer).then((pass, x) -> x.maskingRows(x.values));
  }

  private static Step embedding(EmbeddingLayer layer) {
    UnaryOperator<Tensor> activation = Activations.of(layer.getActivationFn());
    checkVocabulary(layer);
    return (pass, x) -> {
      require(
          x.values.rank() == 1 || x.values.hasShape(x.values.length(), 1),
          "expected one column of indices, got the shape %s",
          x.values);
      Tensor rows = lookUp(pass, x.indicesBelow(layer.getNIn()).reshape(-1));
      return x.maskingRows(activation.apply(rows));
    };
  }

  private static Step embeddingSequence(EmbeddingSequenceLayer layer) {
    UnaryOperator<Tensor> activation = Activations.of(layer.getActivationFn());
    checkVocabulary(layer);
    return (pass, x) -> {
      Tensor indices = x.indicesBelow(layer.getNIn());
      require(
          indices.rank() <= 2 || indices.rank() == 3 && indices.size(1) == 1,
          "expected indices of shape [batch, time] or [batch, 1, time], got %s",
          indices);
      Tensor timeMajor = indices.reshape(indices.size(0), -1).permute(1, 0);
      require(
          layer.isInferInputLength() || timeMajor.size(0) == layer.getInputLength(),
          "expected sequences of length %d, got the shape %s",
          layer.getInputLength(),
          indices);
      Signal y = x.with(activation.apply(lookUp(pass, timeMajor).permute(1, 2, 0)));
      return y.mask == null ? y : y.with(y.values.mul(y.stepMask()));
    };
  }

  private static void checkVocabulary(FeedForwardLayer layer) {
    if (layer.getNIn() > MOST_EMBEDDINGS) {
      throw Options.unsupported("nIn = " + layer.getNIn() + ", over " + MOST_EMBEDDINGS + ",");
    }
  }

  private static Tensor lookUp(Pass pass, Tensor indices) {
    Tensor rows = indices.apply("embedding", pass.parameter("W"), null);
    return pass.parameter("b") == null ? rows : rows.add(pass.parameter("b"));
  }
}
