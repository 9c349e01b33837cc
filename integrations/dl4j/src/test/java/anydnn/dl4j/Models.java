package anydnn.dl4j;

import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Stock networks for the tests and the benchmark. */
final class Models {
  private Models() {}

  static NeuralNetConfiguration.Builder defaults() {
    return defaults(new Sgd(0.1));
  }

  static NeuralNetConfiguration.Builder defaults(IUpdater updater) {
    return new NeuralNetConfiguration.Builder()
        .seed(7)
        .updater(updater)
        .activation(Activation.TANH);
  }

  static MultiLayerNetwork stack(
      NeuralNetConfiguration.Builder defaults, InputType input, Layer... layers) {
    return network(defaults.list(layers).setInputType(input).build());
  }

  static MultiLayerNetwork network(MultiLayerConfiguration configuration) {
    MultiLayerNetwork network = new MultiLayerNetwork(configuration);
    network.init();
    return network;
  }

  static ComputationGraph graph(ComputationGraphConfiguration.GraphBuilder builder) {
    ComputationGraph graph = new ComputationGraph(builder.build());
    graph.init();
    return graph;
  }

  static DenseLayer dense(int width) {
    return new DenseLayer.Builder().nOut(width).build();
  }

  static LSTM lstm(int width) {
    return new LSTM.Builder().nOut(width).activation(Activation.TANH).build();
  }

  static OutputLayer classifier(int classes) {
    return new OutputLayer.Builder(LossFunction.NEGATIVELOGLIKELIHOOD)
        .nOut(classes)
        .activation(Activation.SOFTMAX)
        .build();
  }

  static RnnOutputLayer stepClassifier(int classes) {
    return new RnnOutputLayer.Builder(LossFunction.MCXENT)
        .nOut(classes)
        .activation(Activation.SOFTMAX)
        .build();
  }

  /** Sorts rows of 5 numbers into 3 classes. */
  static MultiLayerNetwork perceptron(NeuralNetConfiguration.Builder defaults) {
    return stack(
        defaults,
        InputType.feedForward(5),
        dense(6),
        new BatchNormalization.Builder().build(),
        classifier(3));
  }

  static MultiLayerNetwork leNet(IUpdater updater) {
    return stack(
        defaults(updater).activation(Activation.RELU),
        InputType.convolutionalFlat(28, 28, 1),
        new ConvolutionLayer.Builder(5, 5).nOut(20).build(),
        new SubsamplingLayer.Builder(2, 2).stride(2, 2).build(),
        new ConvolutionLayer.Builder(5, 5).nOut(50).build(),
        new SubsamplingLayer.Builder(2, 2).stride(2, 2).build(),
        dense(500),
        classifier(10));
  }

  /** Sorts images of shape [3, 12, 12] into 4 classes. */
  static ComputationGraph residual(IUpdater updater) {
    return graph(
        defaults(updater)
            .activation(Activation.IDENTITY)
            .convolutionMode(ConvolutionMode.Same)
            .graphBuilder()
            .addInputs("image")
            .setInputTypes(InputType.convolutional(12, 12, 3))
            .addLayer("stem", convolution(3, 1, 8), "image")
            .addLayer("stem_norm", new BatchNormalization.Builder().build(), "stem")
            .addLayer("stem_relu", new ActivationLayer(Activation.RELU), "stem_norm")
            .addLayer("first", convolution(3, 2, 16), "stem_relu")
            .addLayer("first_norm", new BatchNormalization.Builder().build(), "first")
            .addLayer("first_relu", new ActivationLayer(Activation.RELU), "first_norm")
            .addLayer("second", convolution(3, 1, 16), "first_relu")
            .addLayer("second_norm", new BatchNormalization.Builder().build(), "second")
            .addLayer("shortcut", convolution(1, 2, 16), "stem_relu")
            .addVertex(
                "sum", new ElementWiseVertex(ElementWiseVertex.Op.Add), "second_norm", "shortcut")
            .addLayer("relu", new ActivationLayer(Activation.RELU), "sum")
            .addVertex("both", new MergeVertex(), "relu", "first_relu")
            .addLayer("pool", new GlobalPoolingLayer(PoolingType.AVG), "both")
            .addLayer("classes", classifier(4), "pool")
            .setOutputs("classes"));
  }

  static MultiLayerNetwork lstmClassifier(IUpdater updater, int inputs, int width, int classes) {
    return stack(
        defaults(updater),
        InputType.recurrent(inputs),
        lstm(width),
        new LastTimeStep(lstm(width)),
        classifier(classes));
  }

  private static ConvolutionLayer convolution(int size, int stride, int channels) {
    return new ConvolutionLayer.Builder(size, size).stride(stride, stride).nOut(channels).build();
  }
}
