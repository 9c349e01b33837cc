package anydnn.dl4j;

import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Parity.assertClose;
import static anydnn.dl4j.Parity.assertSameState;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import anydnn.dl4j.tensor.Device;
import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.lang3.SerializationUtils;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.listeners.ScoreIterationListener;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;

/** The weights stay on the device, and yet every way to them finds current ones. */
class ResidenceTest {
  private static final DataSet PROBE = new Data().classes(3, 8, 5);

  private final List<DataSet> batches = new Data().rows(6);
  private final MultiLayerNetwork stock = Models.perceptron(defaults(new Nesterovs(0.05)));
  private final MultiLayerNetwork ours = Anydnn.onDevice(stock);
  private final Device device = Device.open(null);
  @TempDir File folder;

  static Stream<Named<Function<MultiLayerNetwork, INDArray>>> networkReaders() {
    return named(
        Map.ofEntries(
            Map.entry("params", MultiLayerNetwork::params),
            Map.entry("getParam", n -> n.getParam("1_mean")),
            Map.entry("paramTable", n -> n.paramTable().get("0_W")),
            Map.entry("getLayer", n -> n.getLayer(0).params()),
            Map.entry("getLayer by name", n -> n.getLayer("layer0").params()),
            Map.entry("getLayers", n -> n.getLayers()[2].params()),
            Map.entry("getOutputLayer", n -> n.getOutputLayer().params()),
            Map.entry("updaterState", MultiLayerNetwork::updaterState),
            Map.entry("getOptimizer", n -> n.getOptimizer().getUpdater().getStateViewArray()),
            Map.entry("output", n -> n.output(PROBE.getFeatures())),
            Map.entry("feedForward", n -> n.feedForward(PROBE.getFeatures()).get(2)),
            Map.entry(
                "activateSelectedLayers", n -> n.activateSelectedLayers(0, 1, PROBE.getFeatures())),
            Map.entry("score", n -> Nd4j.scalar(n.score(PROBE))),
            Map.entry("scoreExamples", n -> n.scoreExamples(PROBE, true)),
            Map.entry(
                "calculateGradients",
                n ->
                    n.calculateGradients(PROBE.getFeatures(), PROBE.getLabels(), null, null)
                        .getSecond()),
            Map.entry("clone", n -> n.clone().updaterState()),
            Map.entry("serialisation", n -> SerializationUtils.clone(n).params()),
            Map.entry("toComputationGraph", n -> n.toComputationGraph().params())));
  }

  static Stream<Named<Function<ComputationGraph, INDArray>>> graphReaders() {
    return named(
        Map.ofEntries(
            Map.entry("params", ComputationGraph::params),
            Map.entry("getParam", g -> g.getParam("1_mean")),
            Map.entry("paramTable", g -> g.paramTable().get("0_W")),
            Map.entry("getLayer", g -> g.getLayer(0).params()),
            Map.entry("getVertex", g -> g.getVertex("0").getLayer().params()),
            Map.entry("getOutputLayer", g -> g.getOutputLayer(0).params()),
            Map.entry("updaterState", ComputationGraph::updaterState),
            Map.entry("output", g -> g.outputSingle(PROBE.getFeatures())),
            Map.entry("outputSingle", g -> g.outputSingle(false, false, PROBE.getFeatures())),
            Map.entry("feedForward", g -> g.feedForward(PROBE.getFeatures(), false).get("1")),
            Map.entry("score", g -> Nd4j.scalar(g.score(PROBE))),
            Map.entry("scoreExamples", g -> g.scoreExamples(PROBE, true)),
            Map.entry("clone", g -> g.clone().updaterState()),
            Map.entry("serialisation", g -> SerializationUtils.clone(g).params())));
  }

  @ParameterizedTest
  @MethodSource("networkReaders")
  void networkIsCurrent(Function<MultiLayerNetwork, INDArray> reader) {
    fitBoth();
    assertClose("result", reader.apply(stock), reader.apply(ours));
  }

  @ParameterizedTest
  @MethodSource("graphReaders")
  void graphIsCurrent(Function<ComputationGraph, INDArray> reader) {
    ComputationGraph stockGraph = stock.toComputationGraph();
    ComputationGraph ourGraph = Anydnn.onDevice(stockGraph);
    batches.forEach(stockGraph::fit);
    batches.forEach(ourGraph::fit);
    assertClose("result", reader.apply(stockGraph), reader.apply(ourGraph));
  }

  @Test
  void stepsDoNotWaitForTheDevice() throws IOException {
    ours.setListeners(new ScoreIterationListener(1000));
    batches.forEach(ours::fit);
    ours.summary();
    ours.evaluate(Data.iterator(batches, false));
    ours.save(new File(folder, "network.zip"));
    long before = device.counters().host_syncs();
    batches.forEach(ours::fit);
    assertEquals(before, device.counters().host_syncs());

    ours.params();
    before = device.counters().host_syncs();
    ours.fit(Data.iterator(batches, true));
    long perEpoch = device.counters().host_syncs() - before;
    ours.fit(Data.iterator(new Data().rows(60), true));
    assertEquals(before + 2 * perEpoch, device.counters().host_syncs());
  }

  @Test
  void stepsReuseOnePlanAndLeaveNothingBehind() {
    ours.fit(Data.iterator(batches, false));
    final long plans = device.counters().plans_built();
    long bytes = device.counters().bytes_in_use();
    ours.fit(Data.iterator(batches, false), 5);
    // The collector may have freed the networks of other tests meanwhile.
    assertTrue(device.counters().bytes_in_use() <= bytes);
    assertEquals(plans, device.counters().plans_built());
  }

  @Test
  void evaluationMatches() {
    fitBoth();
    Evaluation expected = stock.evaluate(Data.iterator(batches, true));
    Evaluation actual = ours.evaluate(Data.iterator(batches, true));
    assertEquals(expected.getConfusionMatrix(), actual.getConfusionMatrix());
  }

  @Test
  void heldViewsFollowTrainingAndCanBeWritten() {
    INDArray held = ours.getParam("0_W");
    final INDArray heldState = ours.updaterState();
    fitBoth();
    assertClose("held view", stock.getParam("0_W"), held);

    held.muli(2);
    stock.getParam("0_W").muli(2);
    assertClose("output", stock.output(PROBE.getFeatures()), ours.output(PROBE.getFeatures()));
    heldState.assign(0.1);
    stock.updaterState().assign(0.1);
    fitBoth();
    assertSameState(stock, ours);
  }

  @Test
  void settersReachTheDevice() {
    fitBoth();
    INDArray bias = Nd4j.ones(stock.getParam("0_b").shape());
    stock.setParam("0_b", bias);
    ours.setParam("0_b", bias);
    fitBoth();
    INDArray halved = stock.params().mul(0.5);
    stock.setParams(halved);
    ours.setParams(halved);
    fitBoth();
    assertSameState(stock, ours);
  }

  @Test
  void theOriginalIsLeftAlone() {
    INDArray before = stock.params().dup();
    batches.forEach(ours::fit);
    ours.params();
    assertEquals(0, Parity.distance(before, stock.params()));
    assertEquals(0, stock.getIterationCount());
  }

  @Test
  void resumingRepeatsAnUnbrokenRunWithDropout() throws IOException {
    MultiLayerNetwork unbroken =
        Anydnn.onDevice(Models.perceptron(defaults(new Nesterovs(0.05)).dropOut(0.7)));
    batches.forEach(unbroken::fit);
    File file = new File(folder, "half.zip");
    unbroken.save(file);
    MultiLayerNetwork resumed = Anydnn.onDevice(MultiLayerNetwork.load(file, true));
    INDArray start = resumed.params().dup();
    batches.forEach(unbroken::fit);
    batches.forEach(resumed::fit);
    Parity.assertSameTraining(start, unbroken, resumed);
  }

  @Test
  void cloneStaysOnTheDevice() {
    assertEquals(
        device.name(), assertInstanceOf(DeviceMultiLayerNetwork.class, ours.clone()).device());
    assertTrue(Anydnn.devices().contains(device.name()));
  }

  @Test
  void closingFreesTheDevice() {
    ours.fit(Data.iterator(batches, false));
    long bytes = device.counters().bytes_in_use();
    ours.close();
    device.synchronize();
    assertTrue(device.counters().bytes_in_use() < bytes);
    assertThrows(IllegalStateException.class, () -> ours.fit(PROBE));
  }

  private static <T> Stream<Named<Function<T, INDArray>>> named(
      Map<String, Function<T, INDArray>> readers) {
    return readers.keySet().stream().sorted().map(name -> Named.of(name, readers.get(name)));
  }

  private void fitBoth() {
    batches.forEach(stock::fit);
    batches.forEach(ours::fit);
  }
}
