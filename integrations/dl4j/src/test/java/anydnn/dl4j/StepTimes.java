package anydnn.dl4j;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.Adam;

/** Times a training step on anydnn and on ND4J. bench/step_times.cpp has the same models. */
public final class StepTimes {
  private static final int BATCH = 64;
  private static final int ROUNDS = 7;
  private static final double ROUND_SECONDS = 0.4;
  private static final double MOST_COMPILING = 0.25; // of a round

  private StepTimes() {}

  /** Takes "anydnn", "nd4j" or both. */
  public static void main(String[] runners) {
    Data data = new Data();
    for (String runner : runners) {
      time(runner, "dense", dense(), data.classes(10, BATCH, 784));
      time(runner, "lenet", Models.leNet(new Adam()), data.classes(10, BATCH, 784));
      time(
          runner,
          "lstm",
          Models.lstmClassifier(new Adam(), 32, 128, 10),
          data.classes(10, BATCH, 32, 28));
    }
  }

  private static MultiLayerNetwork dense() {
    return Models.stack(
        Models.defaults(new Adam()).activation(Activation.RELU),
        InputType.feedForward(784),
        Models.dense(256),
        Models.dense(256),
        Models.classifier(10));
  }

  /** Prints the median round, of those after the number of steps and the JIT have settled. */
  private static void time(String runner, String name, MultiLayerNetwork stock, DataSet batch) {
    MultiLayerNetwork network = runner.equals("nd4j") ? stock : Anydnn.onDevice(stock);
    double[] elapsed = new double[ROUNDS];
    double[] busy = new double[ROUNDS];
    int steps = 4;
    for (int round = 0; round < ROUNDS; ) {
      double start = System.nanoTime() * 1e-9;
      double busyStart = cpuSeconds();
      final double compiled = compilingSeconds();
      network.fit(Data.iterator(Collections.nCopies(steps, batch), false));
      elapsed[round] = (System.nanoTime() * 1e-9 - start) / steps;
      busy[round] = (cpuSeconds() - busyStart) / steps;
      if (Math.min(elapsed[round], busy[round]) * steps < ROUND_SECONDS) {
        steps *= 2;
        round = 0;
      } else if (compilingSeconds() - compiled > MOST_COMPILING * elapsed[round] * steps) {
        round = 0;
      } else {
        round++;
      }
    }
    System.out.printf(
        Locale.ROOT,
        "%s %s: %.3f ms, %.3f ms of CPU time%n",
        runner,
        name,
        1e3 * median(elapsed),
        1e3 * median(busy));
  }

  private static double compilingSeconds() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime() * 1e-3;
  }

  private static double cpuSeconds() {
    return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime()
        * 1e-9;
  }

  private static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }
}
