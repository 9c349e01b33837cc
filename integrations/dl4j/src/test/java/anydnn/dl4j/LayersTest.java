package anydnn.dl4j;

import static anydnn.dl4j.Models.classifier;
import static anydnn.dl4j.Models.defaults;
import static anydnn.dl4j.Models.dense;
import static anydnn.dl4j.Models.stack;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.params.provider.EnumSource.Mode.EXCLUDE;

import java.util.Map;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.dropout.Dropout;
import org.deeplearning4j.nn.conf.dropout.IDropout;
import org.deeplearning4j.nn.conf.dropout.SpatialDropout;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.graph.ScaleVertex;
import org.deeplearning4j.nn.conf.graph.ShiftVertex;
import org.deeplearning4j.nn.conf.graph.SubsetVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DropoutLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.ZeroPaddingLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.schedule.MapSchedule;
import org.nd4j.linalg.schedule.ScheduleType;

class LayersTest {
  private static final InputType IMAGES = InputType.convolutional(8, 7, 2);
  private final Data data = new Data();

  @ParameterizedTest
  @EnumSource(
      value = Activation.class,
      mode = EXCLUDE,
      names = {"RRELU", "RATIONALTANH"})
  void activation(Activation activation) {
    // The first row is zero, where slopes differ between definitions.
    Parity.check(
        stack(
            defaults(new Sgd(0.02)).activation(activation),
            InputType.feedForward(5),
            dense(6),
            classifier(3)),
        () -> {
          INDArray features = data.features(8, 5).mul(activation == Activation.CUBE ? 1 : 3);
          features.getRow(0).assign(0);
          return new DataSet(features, data.oneHot(8, 3));
        });
  }

  @ParameterizedTest
  @CsvSource({
    "Truncate, 3, 2, 2, 1, 1, true",
    "Truncate, 2, 3, 1, 3, 2, false",
    "Same, 3, 3, 2, 0, 1, true",
    "Same, 2, 4, 1, 0, 1, false",
    "Same, 3, 2, 1, 0, 2, true",
    "Strict, 2, 3, 2, 0, 1, true"
  })
  void convolution(
      ConvolutionMode mode,
      int height,
      int width,
      int stride,
      int padding,
      int dilation,
      boolean bias) {
    checkOnImages(
        new ConvolutionLayer.Builder(height, width)
            .convolutionMode(mode)
            .stride(stride, stride)
            .padding(padding, 0)
            .dilation(dilation, dilation)
            .hasBias(bias)
            .nOut(3)
            .build());
  }

  @ParameterizedTest
  @CsvSource({
    "MAX, Truncate, 3, 2, 1, false",
    "MAX, Truncate, 3, 1, 2, false",
    "MAX, Same, 3, 2, 0, false",
    "MAX, Same, 2, 1, 0, false",
    "AVG, Truncate, 2, 2, 0, false",
    "AVG, Truncate, 3, 2, 1, false",
    "AVG, Truncate, 3, 2, 1, true",
    "AVG, Same, 3, 2, 0, false",
    "AVG, Same, 2, 1, 0, true"
  })
  void subsampling(
      PoolingType type,
      ConvolutionMode mode,
      int size,
      int stride,
      int padding,
      boolean countsPadding) {
    checkOnImages(
        new SubsamplingLayer.Builder(type)
            .kernelSize(size, size)
            .convolutionMode(mode)
            .stride(stride, stride)
            .padding(padding, padding)
            .avgPoolIncludePadInDivisor(countsPadding)
            .build());
  }

  @Test
  void dilatedMaxPooling() {
    checkOnImages(new SubsamplingLayer.Builder(2, 3).stride(1, 1).dilation(2, 2).build());
  }

  @ParameterizedTest
  @EnumSource(PoolingType.class)
  void globalPooling(PoolingType type) {
    checkOnImages(new GlobalPoolingLayer.Builder(type).pnorm(3).build());
  }

  @Test
  void zeroPadding() {
    checkOnImages(new ZeroPaddingLayer(0, 1, 2, 3));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void batchNorm(boolean useLogStd) {
    checkOnImages(
        new BatchNormalization.Builder().useLogStd(useLogStd).decay(0.7).eps(0.01).build());
  }

  @Test
  void batchNormOfOneExample() {
    Parity.check(Models.perceptron(defaults()), () -> data.classes(3, 1, 5));
  }

  @Test
  void batchNormOfConstantsStaysFinite() {
    Layer norm = new BatchNormalization.Builder().decay(0.01).build();
    MultiLayerNetwork ours =
        Anydnn.onDevice(stack(defaults(), InputType.feedForward(5), norm, classifier(3)));
    DataSet constant = new DataSet(Nd4j.zeros(8, 5), data.oneHot(8, 3));
    ours.fit(Data.iterator(Data.repeat(40, () -> constant), false));
    assertEquals(0, Parity.distance(ours.params(), ours.params()));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void embedding(boolean bias) {
    Layer table = new EmbeddingLayer.Builder().nIn(9).nOut(4).hasBias(bias).build();
    Parity.check(
        Models.network(
            defaults(new Nesterovs(0.1))
                .list(
                    table,
                    new OutputLayer.Builder().nIn(4).nOut(3).activation(Activation.SOFTMAX).build())
                .build()),
        () -> new DataSet(data.integers(9, 8, 1).castTo(DataType.INT32), data.oneHot(8, 3)));
  }

  @Test
  void featuresInAnyLayoutAndType() {
    MultiLayerNetwork stock = Models.perceptron(defaults());
    MultiLayerNetwork ours = Anydnn.onDevice(stock);
    INDArray wide = data.features(12, 10);
    INDArray tall = data.features(12, 5);
    for (INDArray features :
        new INDArray[] {
          tall.dup('f'),
          tall.castTo(DataType.DOUBLE),
          tall.get(NDArrayIndex.interval(3, 9), NDArrayIndex.all()),
          tall.dup('f').get(NDArrayIndex.interval(3, 9), NDArrayIndex.all()),
          tall.getRow(4, true),
          tall.dup('f').getRow(4, true),
          wide.get(NDArrayIndex.all(), NDArrayIndex.interval(1, 2, 10)),
          wide.dup('f').get(NDArrayIndex.all(), NDArrayIndex.interval(2, 7)),
          data.features(5, 7).transpose()
        }) {
      Parity.assertClose(
          features.shapeInfoToString(), stock.output(features.dup('c')), ours.output(features));
    }
  }

  @ParameterizedTest
  @EnumSource(ElementWiseVertex.Op.class)
  void verticesWithTwoInputsAndOutputs(ElementWiseVertex.Op op) {
    Layer regression = new OutputLayer.Builder(LossFunction.MSE).nOut(2).build();
    ComputationGraph graph =
        Models.graph(
            defaults(new Nesterovs(0.05))
                .graphBuilder()
                .addInputs("left", "right")
                .setInputTypes(InputType.feedForward(5), InputType.feedForward(3))
                .addLayer("values", regression, "shifted")
                .addLayer("a", dense(6), "left")
                .addLayer("b", dense(6), "left", "right")
                .addVertex("joined", new ElementWiseVertex(op), "a", "b")
                .addVertex("part", new SubsetVertex(1, 4), "joined")
                .addVertex("scaled", new ScaleVertex(1.5), "part")
                .addVertex("shifted", new ShiftVertex(-0.25), "scaled")
                .addLayer("classes", classifier(3), "joined")
                .setOutputs("classes", "values"));
    Parity.check(
        graph,
        () ->
            new MultiDataSet(
                new INDArray[] {data.features(8, 5), data.features(8, 3)},
                new INDArray[] {data.oneHot(8, 3), data.features(8, 2)}));
  }

  @Test
  void dropoutKeepsItsShareAndOnlyInTraining() {
    MultiLayerNetwork ours = dropping(new Dropout(0.8), InputType.feedForward(100));
    INDArray ones = Nd4j.ones(100, 100);
    INDArray dropped = ours.output(ones, true);
    assertEquals(1.25, dropped.maxNumber().doubleValue(), 1e-6);
    assertEquals(1, dropped.meanNumber().doubleValue(), 0.025); // five deviations
    assertNotEquals(dropped, ours.output(ones, true));
    assertEquals(ones, ours.output(ones));
  }

  @Test
  void spatialDropoutDropsWholeChannelsOnItsSchedule() {
    IDropout dropout =
        new SpatialDropout(new MapSchedule(ScheduleType.EPOCH, Map.of(0, 1.0, 1, 0.5)));
    MultiLayerNetwork ours = dropping(dropout, InputType.convolutional(3, 3, 8));
    INDArray ones = Nd4j.ones(8, 8, 3, 3);
    assertEquals(ones, ours.output(ones, true));
    ours.incrementEpochCount();
    INDArray dropped = ours.output(ones, true);
    assertEquals(dropped.min(2, 3), dropped.max(2, 3));
    assertEquals(0, dropped.minNumber().doubleValue());
    assertEquals(2, dropped.maxNumber().doubleValue());
  }

  @Test
  void droppedInputsTeachNothing() {
    MultiLayerNetwork ours =
        Anydnn.onDevice(stack(defaults().dropOut(0.5), InputType.feedForward(200), classifier(3)));
    INDArray before = ours.getParam("0_W").dup();
    ours.fit(data.classes(3, 1, 200));
    INDArray changes = ours.getParam("0_W").sub(before).norm1(1);
    int untouched = changes.eq(0).castTo(DataType.INT32).sumNumber().intValue();
    assertTrue(untouched > 65 && untouched < 135, untouched + " of 200");
  }

  private static MultiLayerNetwork dropping(IDropout dropout, InputType input) {
    return Anydnn.onDevice(stack(defaults(), input, new DropoutLayer(dropout)));
  }

  /** The convolution in front shows whether gradients pass through the layer. */
  private void checkOnImages(Layer layer) {
    Layer first = new ConvolutionLayer.Builder(1, 1).nOut(3).build();
    Parity.check(
        stack(defaults(new Sgd(0.01)), IMAGES, first, layer, classifier(3)),
        () -> data.classes(3, 4, 2, 8, 7));
  }
}
