package anydnn.dl4j;

import static anydnn.dl4j.Models.classifier;
import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Models.dense;
import static anydnn.dl4j.Models.lstm;
import static anydnn.dl4j.Models.stack;
import static anydnn.dl4j.Models.stepClassifier;

import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.graph.rnn.LastTimeStepVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Batches hold 6 sequences of up to 7 steps, with 5 features. */
class SequencesTest {
  private static final InputType STEPS = InputType.recurrent(5);
  private final Data data = new Data();

  @Test
  void lastTimeStep() {
    Parity.check(Models.lstmClassifier(new Nesterovs(0.05), 5, 4, 3), () -> sequences(false));
  }

  /** ND4J's backward pass forgets the mask here, so it is given the sequences without padding. */
  @Test
  void lastTimeStepLearnsNothingFromPaddingInFront() {
    MultiLayerNetwork stock = stack(defaults(), STEPS, new LastTimeStep(lstm(4)), classifier(3));
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    INDArray start = stock.params().dup();
    for (int step = 0; step < Parity.STEPS; step++) {
      DataSet batch = new DataSet(data.features(6, 5, 4), data.oneHot(6, 3));
      stock.fit(batch);
      INDArray padded = Nd4j.concat(2, data.features(6, 5, 3), batch.getFeatures());
      INDArray mask = Nd4j.concat(1, Nd4j.zeros(6, 3), Nd4j.ones(6, 4));
      ours.fit(padded, batch.getLabels(), mask, null);
    }
    Parity.assertSameTraining(start, stock, ours);
    DataSet test = sequences(true);
    Parity.assertClose(
        "output",
        stock.output(test.getFeatures(), false, test.getFeaturesMaskArray(), null),
        ours.output(test.getFeatures(), false, test.getFeaturesMaskArray(), null));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void lastTimeStepVertex(boolean alignEnds) {
    Parity.check(
        Models.graph(
            defaults()
                .graphBuilder()
                .addInputs("steps")
                .setInputTypes(STEPS)
                .addLayer("lstm", lstm(4), "steps")
                .addVertex("both", new MergeVertex(), "lstm", "steps")
                .addLayer("pooled", new GlobalPoolingLayer(PoolingType.AVG), "both")
                .addVertex("last", new LastTimeStepVertex("steps"), "both")
                .addLayer("classes", classifier(3), "last", "pooled")
                .setOutputs("classes")),
        () -> sequences(alignEnds).toMultiDataSet());
  }

  @ParameterizedTest
  @EnumSource(PoolingType.class)
  void maskedPooling(PoolingType type) {
    Parity.check(
        stack(defaults(), STEPS, lstm(4), new GlobalPoolingLayer(type), classifier(3)),
        () -> sequences(false));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void labelsAtEveryStep(boolean alignEnds) {
    Parity.check(
        stack(defaults(new Sgd(0.05)), STEPS, dense(6), lstm(4), dense(4), stepClassifier(3)),
        () -> {
          INDArray mask = data.lengths(6, 7, alignEnds);
          return new DataSet(data.features(6, 5, 7), data.oneHotSteps(6, 3, 7), mask, mask.dup());
        });
  }

  @Test
  void regressionWithMaskedOutputs() {
    Layer output =
        new RnnOutputLayer.Builder(LossFunction.MSE)
            .nOut(2)
            .activation(Activation.IDENTITY)
            .build();
    Parity.check(
        stack(defaults(), STEPS, lstm(4), output),
        () ->
            new DataSet(
                data.features(6, 5, 7).dup('f'),
                data.features(6, 2, 7),
                null,
                data.integers(2, 6, 2, 7)));
  }

  @Test
  void sparseLabelsAtEveryStep() {
    Layer output =
        new RnnOutputLayer.Builder(LossFunction.SPARSE_MCXENT)
            .nOut(3)
            .activation(Activation.SOFTMAX)
            .build();
    Parity.check(
        stack(defaults(), STEPS, lstm(4), output),
        () -> new DataSet(data.features(6, 5, 7), data.integers(3, 6, 1, 7)));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void embeddedWords(boolean asSequence) {
    Layer embedding =
        asSequence
            ? new EmbeddingSequenceLayer.Builder().nIn(9).nOut(4).hasBias(true).build()
            : new EmbeddingLayer.Builder().nIn(9).nOut(4).build();
    NeuralNetConfiguration.ListBuilder layers =
        defaults().list(embedding, lstm(4), stepClassifier(3));
    layers.overrideNinUponBuild(false).setInputType(InputType.recurrent(1));
    Parity.check(
        Models.network(layers.build()),
        () -> {
          INDArray mask = data.lengths(6, 7, true);
          return new DataSet(
              data.integers(9, 6, 1, 7), data.oneHotSteps(6, 3, 7), mask, mask.dup());
        });
  }

  @Test
  void masksSetBeforehandServeOnePass() {
    MultiLayerNetwork stock = Models.lstmClassifier(new Sgd(0.1), 5, 4, 3);
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    DataSet batch = sequences(false);
    INDArray features = batch.getFeatures();
    ours.setLayerMaskArrays(batch.getFeaturesMaskArray(), null);
    INDArray masked = ours.output(features);
    Parity.assertClose("afterwards", stock.output(features), ours.output(features));
    Parity.assertClose(
        "masked", stock.output(features, false, batch.getFeaturesMaskArray(), null), masked);
  }

  @Test
  void rnnTimeStepUsesTheTrainedWeights() {
    MultiLayerNetwork ours = Anydnn.onDevice(stack(defaults(), STEPS, lstm(4), stepClassifier(3)));
    INDArray features = data.features(6, 5, 7);
    ours.fit(features, data.oneHotSteps(6, 3, 7));
    Parity.assertClose("steps", ours.output(features), ours.rnnTimeStep(features));
  }

  private DataSet sequences(boolean alignEnds) {
    return new DataSet(
        data.features(6, 5, 7), data.oneHot(6, 3), data.lengths(6, 7, alignEnds), null);
  }
}
