package anydnn.dl4j;

import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Parity.assertClose;
import static anydnn.dl4j.Parity.assertSameState;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import org.deeplearning4j.earlystopping.EarlyStoppingConfiguration;
import org.deeplearning4j.earlystopping.saver.InMemoryModelSaver;
import org.deeplearning4j.earlystopping.scorecalc.DataSetLossCalculator;
import org.deeplearning4j.earlystopping.termination.MaxEpochsTerminationCondition;
import org.deeplearning4j.earlystopping.trainer.EarlyStoppingTrainer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.listeners.CheckpointListener;
import org.deeplearning4j.optimize.listeners.CollectScoresListener;
import org.deeplearning4j.optimize.listeners.EvaluativeListener;
import org.deeplearning4j.optimize.listeners.PerformanceListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;

class ListenersTest {
  private final List<DataSet> batches = new Data().rows(6);
  private final MultiLayerNetwork stock = Models.perceptron(defaults(new Nesterovs(0.05)).l2(0.01));
  private final MultiLayerNetwork ours = Anydnn.onDevice(stock);
  @TempDir File folder;

  /** Notes all that a listener can see, in order. */
  private static final class Diary implements TrainingListener {
    final Map<String, INDArray> entries = new LinkedHashMap<>();

    void note(Model model, String what, INDArray values) {
      String when =
          BaseOptimizer.getEpochCount(model) + "/" + BaseOptimizer.getIterationCount(model);
      entries.put(when + " " + what, values.dup().detach());
    }

    void noteGradient(Model model, String event) {
      note(model, event + " score", Nd4j.scalar(model.score()));
      new TreeMap<>(model.gradient().gradientForVariable())
          .forEach((name, values) -> note(model, event + " " + name, values.ravel()));
    }

    void assertEqualTo(Diary expected) {
      assertEquals(new ArrayList<>(expected.entries.keySet()), new ArrayList<>(entries.keySet()));
      entries.forEach((name, values) -> assertClose(name, expected.entries.get(name), values));
    }

    @Override
    public void onEpochStart(Model model) {
      note(model, "start", model.params());
    }

    @Override
    public void onEpochEnd(Model model) {
      note(model, "end", model.params());
    }

    @Override
    public void onForwardPass(Model model, List<INDArray> activations) {
      for (int i = 0; i < activations.size(); i++) {
        note(model, "activations " + i, activations.get(i));
      }
    }

    @Override
    public void onForwardPass(Model model, Map<String, INDArray> activations) {
      new TreeMap<>(activations).forEach((name, values) -> note(model, name, values));
    }

    @Override
    public void onBackwardPass(Model model) {
      noteGradient(model, "backward");
    }

    @Override
    public void onGradientCalculation(Model model) {
      noteGradient(model, "gradient");
    }

    @Override
    public void iterationDone(Model model, int iteration, int epoch) {
      noteGradient(model, "update");
      note(model, "done " + iteration + " " + epoch + " " + model.batchSize(), model.params());
    }
  }

  @Test
  void listenersOfNetworksSeeWhatTheyDoInStock() {
    compareDiaries(
        stock, ours, model -> ((MultiLayerNetwork) model).fit(Data.iterator(batches, true), 2));
  }

  @Test
  void listenersOfGraphsSeeWhatTheyDoInStock() {
    ComputationGraph graph = stock.toComputationGraph();
    compareDiaries(
        graph,
        Anydnn.onDevice(graph),
        model -> ((ComputationGraph) model).fit(Data.iterator(batches, true), 2));
  }

  @Test
  void stockListenersWork() {
    CollectScoresListener scores = new CollectScoresListener(1);
    ours.setListeners(
        scores,
        new PerformanceListener(2, true),
        new EvaluativeListener(Data.iterator(batches, false), 3),
        new CheckpointListener.Builder(folder).keepLast(1).saveEveryNIterations(4).build());
    ours.fit(Data.iterator(batches, true));
    batches.subList(0, 5).forEach(stock::fit);
    assertEquals(stock.score(), scores.getListScore().getDouble(4), Parity.TOLERANCE);
    assertSameState(stock, CheckpointListener.loadLastCheckpointMLN(folder));
  }

  @Test
  void earlyStoppingFindsTheSameModel() {
    assertSameState(bestOf(stock), bestOf(ours));
  }

  @Test
  void listenersMayChangeParameters() {
    for (MultiLayerNetwork network : List.of(stock, ours)) {
      network.setListeners(at(2, model -> model.params().muli(0.5)));
      network.fit(Data.iterator(batches, false));
    }
    assertSameState(stock, ours);
  }

  @Test
  void writesThroughOutdatedViewsAreReported() {
    INDArray held = ours.params();
    ours.setListeners(at(2, model -> held.muli(0.5)));
    assertThrows(IllegalStateException.class, () -> ours.fit(Data.iterator(batches, false)));
  }

  @Test
  void gradientsThatWereNotFetchedAreNotMadeUp() {
    ours.setListeners(at(0, Model::gradient));
    assertThrows(IllegalStateException.class, () -> ours.fit(batches.get(0)));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void listenerThatThrows(boolean prefetched) {
    RuntimeException stop = new RuntimeException();
    ours.setListeners(
        at(
            2,
            model -> {
              throw stop;
            }));
    DataSetIterator iterator = Data.iterator(batches, prefetched);
    assertSame(stop, assertThrows(RuntimeException.class, () -> ours.fit(iterator)));
    assertStoppedAfter(3);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void interruptedThread(boolean prefetched) {
    ours.setListeners(at(2, model -> Thread.currentThread().interrupt()));
    assertThrows(CancellationException.class, () -> ours.fit(Data.iterator(batches, prefetched)));
    assertTrue(Thread.interrupted());
    assertStoppedAfter(3);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  @Timeout(120) // only to end a hang
  void iteratorThatThrows(boolean prefetched) {
    RuntimeException broken = new RuntimeException();
    DataSetIterator iterator = Data.iterator(batches, prefetched);
    iterator.setPreProcessor(
        batch -> {
          if (batch == batches.get(4)) {
            throw broken;
          }
        });
    INDArray held = ours.params();
    assertSame(broken, assertThrows(RuntimeException.class, () -> ours.fit(iterator)));
    INDArray seen = held.dup();
    assertClose("held view", ours.params(), seen);
    assertStoppedAfter(4);
  }

  @Test
  @Timeout(120) // only to end a hang
  void anotherThreadSavesDuringFit() throws Exception {
    CountDownLatch begun = new CountDownLatch(1);
    ours.setListeners(at(2, model -> begun.countDown()));
    DataSet batch = batches.get(0);
    Runnable fit =
        () -> ours.fit(Data.iterator(Collections.nCopies(Integer.MAX_VALUE, batch), false));
    Thread trainer = new Thread(new FutureTask<>(fit, null));
    trainer.start();
    begun.await();
    File file = new File(folder, "midway.zip");
    synchronized (ours) {
      ours.save(file);
      trainer.interrupt();
    }
    trainer.join();
    MultiLayerNetwork resumed = Anydnn.onDevice(MultiLayerNetwork.load(file, true));
    while (resumed.getIterationCount() < ours.getIterationCount()) {
      resumed.fit(batch); // a step may have been waiting for the lock
    }
    assertSameState(ours, resumed);
  }

  /** Also checks that training can go on from there, and that no prefetcher is left. */
  private void assertStoppedAfter(int steps) {
    assertEquals(steps, ours.getIterationCount());
    assertEquals(0, ours.getEpochCount());
    batches.subList(0, steps).forEach(stock::fit);
    assertSameState(stock, ours);
    assertTrue(
        Thread.getAllStackTraces().keySet().stream()
            .noneMatch(t -> t.getName().startsWith("AMDSI")));
    ours.fit(Data.iterator(batches, true));
    stock.fit(Data.iterator(batches, true));
    assertSameState(stock, ours);
  }

  private MultiLayerNetwork bestOf(MultiLayerNetwork network) {
    EarlyStoppingConfiguration<MultiLayerNetwork> configuration =
        new EarlyStoppingConfiguration.Builder<MultiLayerNetwork>()
            .epochTerminationConditions(new MaxEpochsTerminationCondition(3))
            .scoreCalculator(new DataSetLossCalculator(Data.iterator(batches, false), true))
            .modelSaver(new InMemoryModelSaver<>())
            .build();
    return new EarlyStoppingTrainer(configuration, network, Data.iterator(batches, false))
        .fit()
        .getBestModel();
  }

  private static void compareDiaries(Model stock, Model ours, Consumer<Model> fit) {
    Diary expected = new Diary();
    Diary actual = new Diary();
    stock.setListeners(expected);
    ours.setListeners(actual);
    fit.accept(stock);
    fit.accept(ours);
    actual.assertEqualTo(expected);
  }

  private static TrainingListener at(int wanted, Consumer<Model> action) {
    return new BaseTrainingListener() {
      @Override
      public void iterationDone(Model model, int iteration, int epoch) {
        if (iteration == wanted) {
          action.accept(model);
        }
      }
    };
  }
}
