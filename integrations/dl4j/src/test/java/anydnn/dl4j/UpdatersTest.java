package anydnn.dl4j;

import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Models.perceptron;
import static anydnn.dl4j.Models.stack;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.schedule.ExponentialSchedule;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.linalg.schedule.ScheduleType;
import org.nd4j.linalg.schedule.StepSchedule;

class UpdatersTest {
  private final Data data = new Data();

  static Stream<IUpdater> updaters() {
    ISchedule rate = new ExponentialSchedule(ScheduleType.ITERATION, 0.1, 0.8);
    ISchedule momentum = new StepSchedule(ScheduleType.ITERATION, 0.9, 0.5, 4);
    return Stream.of(
        new NoOp(),
        new Sgd(rate),
        new Nesterovs(),
        new Nesterovs(rate, momentum),
        new AdaGrad(),
        new AdaGrad(0.1, 0.3),
        new RmsProp(),
        new RmsProp(0.1, 0.6, 0.3),
        new AdaDelta(),
        new AdaDelta(0.6, 0.3),
        new Adam(),
        new Adam(rate),
        new Adam(0.1, 0.6, 0.8, 0.3),
        new AMSGrad(),
        new AMSGrad(0.1, 0.6, 0.5, 0.3),
        new AdaMax(),
        new AdaMax(0.1, 0.6, 0.8, 0.3),
        new Nadam(),
        new Nadam(0.1, 0.6, 0.8, 0.3));
  }

  /** With labels out of reach, the L1 gradient of one example is its features, to the bit. */
  @ParameterizedTest
  @MethodSource("updaters")
  void onIdenticalGradients(IUpdater updater) {
    Layer linear =
        new OutputLayer.Builder(LossFunction.L1).nOut(3).activation(Activation.IDENTITY).build();
    MultiLayerNetwork stock = stack(defaults(updater), InputType.feedForward(5), linear);
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    final INDArray start = stock.params().dup();
    for (int step = 0; step < 20; step++) {
      DataSet batch = new DataSet(data.features(1, 5), data.integers(2, 1, 3).sub(0.5).mul(1e4));
      stock.fit(batch);
      ours.fit(batch);
    }
    double moved = Parity.distance(start, stock.params());
    assertTrue(moved > 1e-3);
    assertEquals(0, Parity.distance(stock.params(), ours.params()), 1e-6 + 1e-5 * moved);
    if (stock.updaterState() != null) {
      assertEquals(0, Parity.distance(stock.updaterState(), ours.updaterState()), 1e-5);
    }
  }

  @Test
  void updatersOfLayersAndBiases() {
    Layer own =
        new DenseLayer.Builder().nOut(4).updater(new AMSGrad(0.01, 0.9, 0.99, 0.01)).build();
    check(
        stack(
            defaults(new Nesterovs(0.05)).biasUpdater(new RmsProp(0.01, 0.9, 0.01)),
            InputType.feedForward(5),
            Models.dense(6),
            own,
            Models.classifier(3)));
  }

  @Test
  void stateOfConvolutionsAndLstms() {
    IUpdater adam = new Adam(0.01, 0.9, 0.99, 0.01);
    Parity.check(Models.lstmClassifier(adam, 5, 4, 3), () -> data.classes(3, 6, 5, 7));
    Parity.check(Models.residual(adam), () -> data.classes(4, 6, 3, 12, 12).toMultiDataSet());
  }

  @Test
  void l1AndL2() {
    check(perceptron(slow().l1(0.01).l2(0.1).l1Bias(0.02).l2Bias(0.2).biasInit(0.5)));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void weightDecay(boolean byRate) {
    check(perceptron(slow().weightDecay(0.05, byRate).weightDecayBias(0.1, byRate).biasInit(0.5)));
  }

  @ParameterizedTest
  @EnumSource(GradientNormalization.class)
  void gradientNormalization(GradientNormalization mode) {
    Layer norm = new BatchNormalization.Builder().build();
    check(
        stack(
            slow().l2(0.01).gradientNormalization(mode).gradientNormalizationThreshold(0.1),
            InputType.feedForward(5),
            Models.dense(6),
            norm,
            Models.classifier(3)));
  }

  @Test
  void ratesChangedBetweenEpochs() {
    ISchedule byEpoch = new ExponentialSchedule(ScheduleType.EPOCH, 0.1, 0.5);
    // Copies of a network share their updaters' settings, so it is built twice.
    List<MultiLayerNetwork> twins =
        Data.repeat(
            2,
            () ->
                stack(
                    defaults(new Nesterovs(byEpoch)),
                    InputType.feedForward(5),
                    Models.dense(6),
                    Models.classifier(3)));
    MultiLayerNetwork stock = twins.get(0);
    MultiLayerNetwork ours = Anydnn.onDevice(twins.get(1));
    INDArray start = stock.params().dup();
    List<DataSet> batches = data.rows(3);
    for (MultiLayerNetwork network : List.of(stock, ours)) {
      network.fit(Data.iterator(batches, true), 2);
      network.setLearningRate(0, 0.2);
      network.fit(Data.iterator(batches, false));
    }
    Parity.assertSameTraining(start, stock, ours);
  }

  private static NeuralNetConfiguration.Builder slow() {
    return defaults(new Nesterovs(0.03));
  }

  private void check(MultiLayerNetwork stock) {
    Parity.check(stock, () -> data.classes(3, 8, 5));
  }
}
