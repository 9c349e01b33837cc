package anydnn.dl4j;

import static anydnn.dl4j.Models.classifier;
import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Models.dense;
import static anydnn.dl4j.Models.perceptron;
import static anydnn.dl4j.Models.stack;
import static anydnn.dl4j.Models.stepClassifier;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.dropout.GaussianNoise;
import org.deeplearning4j.nn.conf.graph.L2NormalizeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.Deconvolution2D;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.LocalResponseNormalization;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.weightnoise.DropConnect;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.activations.impl.ActivationELU;
import org.nd4j.linalg.activations.impl.ActivationReLU;
import org.nd4j.linalg.activations.impl.ActivationTanH;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.AdaBelief;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

class RefusalsTest {
  private static final InputType ROWS = InputType.feedForward(5);
  private static final InputType STEPS = InputType.recurrent(5);
  private final Data data = new Data();

  @Test
  void layers() {
    assertRefused(
        "Bidirectional",
        stack(defaults(), STEPS, new Bidirectional(Models.lstm(3)), stepClassifier(3)));
    assertRefused("FrozenLayer", stack(defaults(), ROWS, new FrozenLayer(dense(3)), classifier(3)));
    assertRefused(
        "LocalResponseNormalization", onImages(new LocalResponseNormalization.Builder().build()));
    assertRefused("Deconvolution2D", onImages(new Deconvolution2D.Builder(2, 2).nOut(2).build()));
    Layer cosine = new OutputLayer.Builder(LossFunction.COSINE_PROXIMITY).nOut(3).build();
    assertRefused("LossCosineProximity", stack(defaults(), ROWS, cosine));
  }

  @Test
  void optionsOfLayers() {
    Layer normed = new DenseLayer.Builder().nOut(3).hasLayerNorm(true).build();
    assertRefused("hasLayerNorm", stack(defaults(), ROWS, normed, classifier(3)));
    assertRefused(
        "lockGammaBeta", onImages(new BatchNormalization.Builder().lockGammaBeta(true).build()));
    assertRefused(
        "PNORM", onImages(new SubsamplingLayer.Builder(PoolingType.PNORM).pnorm(2).build()));
    Layer gates = new LSTM.Builder().nOut(3).gateActivationFunction(Activation.HARDSIGMOID).build();
    assertRefused("hardsigmoid", stack(defaults(), STEPS, gates, stepClassifier(3)));
    assertRefused(
        "NWC",
        stack(
            defaults(), InputType.recurrent(5, RNNFormat.NWC), Models.lstm(3), stepClassifier(3)));
    InputType channelsLast = InputType.convolutional(6, 6, 2, CNN2DFormat.NHWC);
    assertRefused(
        "NHWC",
        stack(
            defaults(),
            channelsLast,
            new ConvolutionLayer.Builder(2, 2).nOut(2).build(),
            classifier(3)));
  }

  @Test
  void optionsOfNetworks() {
    assertRefused("DOUBLE", perceptron(defaults().dataType(DataType.DOUBLE)));
    assertRefused("AdaBelief", perceptron(defaults(new AdaBelief())));
    assertRefused("miniBatch", perceptron(defaults().miniBatch(false)));
    assertRefused("minimize", perceptron(defaults().minimize(false)));
    assertRefused("LBFGS", perceptron(defaults().optimizationAlgo(OptimizationAlgorithm.LBFGS)));
    assertRefused(
        "constraints", perceptron(defaults().constrainWeights(new MaxNormConstraint(1, 0))));
    assertRefused("weightNoise", perceptron(defaults().weightNoise(new DropConnect(0.5))));
    assertRefused("GaussianNoise", perceptron(defaults().dropOut(new GaussianNoise(0.1))));
    assertRefused("ActivationRReLU", perceptron(defaults().activation(Activation.RRELU)));
    assertRefused(
        "ActivationReLU.max",
        perceptron(defaults().activation(new ActivationReLU(2.0, null, null))));
    assertRefused("ActivationELU.alpha", perceptron(defaults().activation(new ActivationELU(0.5))));
    assertRefused(
        "TruncatedBPTT",
        Models.network(
            defaults()
                .list(Models.lstm(3), stepClassifier(3))
                .setInputType(STEPS)
                .backpropType(BackpropType.TruncatedBPTT)
                .build()));
  }

  @Test
  void subclassesOfWhatIsSupported() {
    assertRefused("RefusalsTest$", perceptron(defaults().activation(new ActivationTanH() {})));
  }

  @Test
  void everyRefusalOfGraphsAtOnce() {
    ComputationGraph graph =
        Models.graph(
            defaults()
                .graphBuilder()
                .addInputs("in")
                .setInputTypes(ROWS)
                .addLayer("hidden", dense(3), "in")
                .addVertex("unit", new L2NormalizeVertex(), "hidden")
                .addLayer("out", classifier(3), "unit")
                .setOutputs("out"));
    graph.getVertex("hidden").setLayerAsFrozen();
    assertFails(
        UnsupportedOperationException.class,
        () -> Anydnn.onDevice(graph),
        "L2NormalizeVertex is not supported (in unit)",
        "FrozenLayer is not supported (in hidden)");
  }

  @Test
  void optionsSetAfterTheMove() {
    MultiLayerNetwork ours = Anydnn.onDevice(perceptron(defaults()));
    ours.fit(data.classes(3, 8, 5));
    ours.getLayerWiseConfigurations().getConf(0).getLayer().setIDropout(new GaussianNoise(0.1));
    assertFails(
        UnsupportedOperationException.class,
        () -> ours.fit(data.classes(3, 8, 5)),
        "GaussianNoise");
  }

  @Test
  void trainingWithoutAnOutputLayer() {
    MultiLayerNetwork ours = Anydnn.onDevice(stack(defaults(), ROWS, dense(3)));
    assertFails(
        UnsupportedOperationException.class, () -> ours.fit(data.classes(3, 8, 5)), "output layer");
  }

  @Test
  void missingDevice() {
    assertFails(
        RuntimeException.class, () -> Anydnn.onDevice(perceptron(defaults()), "abacus"), "abacus");
  }

  @Test
  void badBatchesChangeNothing() {
    MultiLayerNetwork stock = perceptron(defaults(new Nesterovs()));
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    INDArray x = data.features(8, 5);
    INDArray y = data.oneHot(8, 3);
    assertInvalid(() -> ours.fit(data.features(8, 4), y), "'layer0' (DenseLayer)", "[8, 4]");
    assertInvalid(() -> ours.output(data.features(8, 5, 2)), "'layer0'", "[8, 5, 2]");
    assertInvalid(() -> ours.fit(x, data.oneHot(8, 1)), "'layer2' (OutputLayer)", "[8, 1]");
    assertInvalid(() -> ours.fit(x, data.oneHot(1, 3)), "[8, 3]", "[1, 3]");
    assertInvalid(() -> ours.fit(x, y, null, Nd4j.ones(7, 1)), "mask", "[7, 1]");
    assertInvalid(() -> ours.fit(x, y, null, Nd4j.ones(8, 3)), "single outputs");
    assertInvalid(() -> ours.fit(x, y, Nd4j.ones(8, 1).mul(0.5), null), "features mask", "0.5");
    assertInvalid(() -> ours.fit(x, (INDArray) null), "labels");
    assertInvalid(() -> ours.fit(Nd4j.create(0, 5), Nd4j.create(0, 3)), "no examples");
    assertEquals(0, ours.getIterationCount());
    stock.fit(x, y);
    ours.fit(x, y);
    Parity.assertSameState(stock, ours);
  }

  @Test
  void badIndices() {
    Layer table = new EmbeddingLayer.Builder().nIn(9).nOut(4).build();
    Layer sparse =
        new OutputLayer.Builder(LossFunction.SPARSE_MCXENT)
            .nIn(4)
            .nOut(3)
            .activation(Activation.SOFTMAX)
            .build();
    MultiLayerNetwork ours =
        Anydnn.onDevice(Models.network(defaults().list(table, sparse).build()));
    final INDArray before = ours.params().dup();
    INDArray good = Nd4j.ones(2, 1);
    for (double index : List.of(9.0, -1.0, Double.NaN)) {
      INDArray bad = good.dup().putScalar(1, index);
      assertInvalid(() -> ours.fit(bad, good), "from 0 to 8", "got " + index);
      assertInvalid(() -> ours.fit(good, bad), "from 0 to 2", "got " + index);
    }
    assertEquals(before, ours.params());
  }

  @Test
  void sequencesOfDifferentLengths() {
    MultiLayerNetwork ours =
        Anydnn.onDevice(stack(defaults(), STEPS, Models.lstm(3), stepClassifier(3)));
    DataSet swapped = new DataSet(data.features(6, 5, 7), data.oneHotSteps(7, 3, 6));
    assertInvalid(() -> ours.fit(swapped), "[7, 3, 6]", "[6, 3, 7]");
  }

  private static MultiLayerNetwork onImages(Layer layer) {
    return stack(defaults(), InputType.convolutional(6, 6, 2), layer, classifier(3));
  }

  private static void assertRefused(String name, MultiLayerNetwork network) {
    assertFails(UnsupportedOperationException.class, () -> Anydnn.onDevice(network), name);
  }

  private static void assertInvalid(Executable action, String... words) {
    assertFails(DL4JInvalidInputException.class, action, words);
  }

  private static void assertFails(
      Class<? extends Exception> type, Executable action, String... words) {
    String message = assertThrows(type, action).getMessage();
    for (String word : words) {
      assertTrue(message.contains(word), message);
    }
  }
}
