package anydnn.dl4j;

import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Models.dense;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import java.util.function.Supplier;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.LossLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.impl.LossBinaryXENT;
import org.nd4j.linalg.lossfunctions.impl.LossHinge;
import org.nd4j.linalg.lossfunctions.impl.LossKLD;
import org.nd4j.linalg.lossfunctions.impl.LossL1;
import org.nd4j.linalg.lossfunctions.impl.LossL2;
import org.nd4j.linalg.lossfunctions.impl.LossMAE;
import org.nd4j.linalg.lossfunctions.impl.LossMAPE;
import org.nd4j.linalg.lossfunctions.impl.LossMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossMSE;
import org.nd4j.linalg.lossfunctions.impl.LossMSLE;
import org.nd4j.linalg.lossfunctions.impl.LossPoisson;
import org.nd4j.linalg.lossfunctions.impl.LossSparseMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossSquaredHinge;

class LossesTest {
  private final Data data = new Data();

  static Stream<Arguments> losses() {
    INDArray weights = Nd4j.createFromArray(new float[][] {{0.5f, 1, 2}});
    return Stream.of(
        arguments(new LossMCXENT(), Activation.SOFTMAX),
        arguments(new LossMCXENT(0.2, weights), Activation.SOFTMAX),
        arguments(new LossMCXENT(weights), Activation.SIGMOID),
        arguments(new LossBinaryXENT(), Activation.SIGMOID),
        arguments(new LossBinaryXENT(0.3, weights), Activation.SIGMOID),
        arguments(new LossMSE(), Activation.SOFTMAX),
        arguments(new LossMSE(weights), Activation.IDENTITY),
        arguments(new LossL2(weights), Activation.TANH),
        arguments(new LossMAE(weights), Activation.IDENTITY),
        arguments(new LossL1(weights), Activation.TANH),
        arguments(new LossMSLE(weights), Activation.SOFTPLUS),
        arguments(new LossMAPE(weights.mul(0.01)), Activation.IDENTITY),
        arguments(new LossHinge(), Activation.IDENTITY),
        arguments(new LossSquaredHinge(), Activation.IDENTITY),
        arguments(new LossPoisson(), Activation.SOFTPLUS),
        arguments(new LossKLD(), Activation.SOFTMAX));
  }

  @ParameterizedTest
  @MethodSource("losses")
  void withoutMask(ILossFunction loss, Activation activation) {
    check(output(loss, activation), () -> null);
  }

  @ParameterizedTest
  @MethodSource("losses")
  void withWeightedExamples(ILossFunction loss, Activation activation) {
    check(output(loss, activation), () -> data.integers(3, 8, 1).mul(0.5));
  }

  @Test
  void withMaskedOutputs() {
    check(output(new LossBinaryXENT(), Activation.SIGMOID), () -> data.integers(2, 8, 3));
    check(output(new LossMSE(), Activation.SOFTMAX), () -> data.integers(2, 8, 3));
  }

  @Test
  void lossLayer() {
    check(
        new LossLayer.Builder(new LossMCXENT()).activation(Activation.SOFTMAX).build(),
        () -> data.integers(2, 8, 1));
  }

  @Test
  void sparseLabels() {
    Parity.check(
        network(output(new LossSparseMCXENT(), Activation.SOFTMAX)),
        () -> new DataSet(data.features(8, 5), data.integers(3, 8, 1)));
  }

  @Test
  void featuresMaskReachesTheLoss() {
    Parity.check(
        network(output(new LossMCXENT(), Activation.SOFTMAX)),
        () -> new DataSet(data.features(8, 5), data.oneHot(8, 3), data.integers(2, 8, 1), null));
  }

  private static Layer output(ILossFunction loss, Activation activation) {
    return new OutputLayer.Builder(loss).nOut(3).activation(activation).build();
  }

  private static MultiLayerNetwork network(Layer output) {
    return Models.network(
        defaults(new Sgd(0.1))
            .list(dense(3), output)
            .setInputType(InputType.feedForward(5))
            .validateOutputLayerConfig(false)
            .build());
  }

  /** The labels of a row do not sum to 1, which ND4J's cross-entropy does not notice. */
  private void check(Layer output, Supplier<INDArray> mask) {
    Parity.check(
        network(output),
        () -> new DataSet(data.features(8, 5), data.uniform(0.2, 1, 8, 3), null, mask.get()));
  }
}
