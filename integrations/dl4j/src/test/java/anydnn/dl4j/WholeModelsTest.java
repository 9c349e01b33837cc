package anydnn.dl4j;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.File;
import java.io.IOException;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;

class WholeModelsTest {
  private final Data data = new Data();
  @TempDir File folder;

  @Test
  void leNet() throws IOException {
    MultiLayerNetwork ours =
        Parity.check(Models.leNet(new Sgd(0.02)), () -> data.classes(10, 4, 784));
    assertLoadsInStock(ours, data.features(4, 784));
  }

  @Test
  void lstmClassifier() throws IOException {
    MultiLayerNetwork ours =
        Parity.check(Models.lstmClassifier(new Sgd(0.1), 5, 12, 3), () -> data.classes(3, 6, 5, 7));
    assertLoadsInStock(ours, data.features(6, 5, 7));
  }

  @Test
  void residualGraph() {
    Parity.check(Models.residual(new Sgd(0.05)), () -> images().toMultiDataSet());
  }

  @Test
  void savedGraphGoesOnTrainingInStock() throws IOException {
    ComputationGraph ours = Anydnn.onDevice(Models.residual(new Nesterovs(0.02)));
    ours.fit(Data.iterator(Data.repeat(3, this::images), true));
    File file = new File(folder, "graph.zip");
    ours.save(file);
    ComputationGraph stock = ComputationGraph.load(file, true);
    assertEquals(ComputationGraph.class, stock.getClass());
    assertEquals(3, stock.getIterationCount());
    assertEquals(1, stock.getEpochCount());

    INDArray start = stock.params().dup();
    DataSet batch = images();
    ours.fit(batch);
    stock.fit(batch);
    Parity.assertSameTraining(start, stock, ours);
  }

  private DataSet images() {
    return data.classes(4, 6, 3, 12, 12);
  }

  private void assertLoadsInStock(MultiLayerNetwork ours, INDArray features) throws IOException {
    File file = new File(folder, "network.zip");
    ours.save(file);
    MultiLayerNetwork stock = MultiLayerNetwork.load(file, true);
    assertEquals(MultiLayerNetwork.class, stock.getClass());
    assertEquals(0, Parity.distance(ours.params(), stock.params()));
    Parity.assertClose("output", stock.output(features), ours.output(features));
  }
}
