import anydnn.dl4j.Anydnn;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.zip.GZIPInputStream;
import org.deeplearning4j.datasets.iterator.ExistingDataSetIterator;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

/** Trains a small convolutional network, saves it after each epoch, and resumes from that file. */
public final class FashionMnist {
  private static final Path CHECKPOINT = Path.of("fashion-mnist.zip");
  private static final int BATCH = 100;
  private static final int SIDE = 28;
  private static final int CLASSES = 10;

  /** Takes the folder with the four files of the data set, and the number of epochs to reach. */
  public static void main(String[] arguments) throws IOException {
    if (arguments.length != 2 || !arguments[1].matches("\\d{1,9}")) {
      System.err.println("usage: FashionMnist FOLDER EPOCHS");
      System.exit(2);
    }
    DataSetIterator training = read(Path.of(arguments[0]), "train");
    DataSetIterator test = read(Path.of(arguments[0]), "t10k");
    boolean resumes = Files.exists(CHECKPOINT);
    MultiLayerNetwork model = resumes ? MultiLayerNetwork.load(CHECKPOINT.toFile(), true) : build();

    model = Anydnn.onDevice(model); // the only line that is about anydnn

    if (resumes) {
      report("resumed after epoch", model, test);
    }
    while (model.getEpochCount() < Integer.parseInt(arguments[1])) {
      model.fit(training);
      report("epoch", model, test);
      Path partial = Path.of("partial.zip");
      model.save(partial.toFile());
      Files.move(partial, CHECKPOINT, StandardCopyOption.ATOMIC_MOVE);
    }
  }

  private static MultiLayerNetwork build() {
    return new MultiLayerNetwork(
        new NeuralNetConfiguration.Builder()
            .seed(1)
            .updater(new Adam(1e-3))
            .weightInit(WeightInit.RELU)
            .activation(Activation.RELU)
            .list()
            .layer(new ConvolutionLayer.Builder(5, 5).nOut(16).build())
            .layer(new SubsamplingLayer.Builder(2, 2).stride(2, 2).build())
            .layer(new DenseLayer.Builder().nOut(64).build())
            .layer(new OutputLayer.Builder().nOut(CLASSES).activation(Activation.SOFTMAX).build())
            .setInputType(InputType.convolutionalFlat(SIDE, SIDE, 1))
            .build());
  }

  private static void report(String label, MultiLayerNetwork model, DataSetIterator test) {
    double percent = 100 * model.evaluate(test).accuracy();
    System.out.printf(Locale.ROOT, "%s %d: %.2f%% right%n", label, model.getEpochCount(), percent);
  }

  private static DataSetIterator read(Path folder, String part) throws IOException {
    byte[] pixels = contents(folder.resolve(part + "-images-idx3-ubyte.gz"), 16);
    byte[] classes = contents(folder.resolve(part + "-labels-idx1-ubyte.gz"), 8);
    List<DataSet> batches = new ArrayList<>();
    for (int first = 0; first + BATCH <= classes.length; first += BATCH) {
      float[] features = new float[BATCH * SIDE * SIDE];
      for (int i = 0; i < features.length; i++) {
        features[i] = Byte.toUnsignedInt(pixels[first * SIDE * SIDE + i]) / 255f;
      }
      float[][] labels = new float[BATCH][CLASSES];
      for (int i = 0; i < BATCH; i++) {
        labels[i][classes[first + i]] = 1;
      }
      batches.add(new DataSet(Nd4j.create(features, BATCH, SIDE * SIDE), Nd4j.create(labels)));
    }
    return new ExistingDataSetIterator(batches);
  }

  private static byte[] contents(Path file, int headerBytes) throws IOException {
    try (InputStream stream = new GZIPInputStream(Files.newInputStream(file))) {
      byte[] all = stream.readAllBytes();
      return Arrays.copyOfRange(all, headerBytes, all.length);
    }
  }
}
