package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.api.Layer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** A translated network. It holds no tensors, and is cheap to make. */
public final class Program {
  private final List<String> inputNames;
  private final List<Vertex> vertices;
  private final int[] outputs;

  /** For each signal, the last vertex that reads it. */
  private final Vertex[] lastReaders;

  Program(List<String> inputNames, List<Vertex> vertices, int[] outputs) {
    this.inputNames = inputNames;
    this.vertices = vertices;
    this.outputs = outputs;
    lastReaders = new Vertex[inputNames.size() + vertices.size()];
    for (Vertex vertex : vertices) {
      for (int input : vertex.inputs) {
        lastReaders[input] = vertex;
      }
    }
  }

  /** Lists the layers in the order of their parameters in the network's flat vector. */
  public List<Layer> layers() {
    return vertices.stream()
        .map(vertex -> vertex.layer)
        .filter(Objects::nonNull)
        .collect(Collectors.toList());
  }

  /** Computes the network's outputs. The batch needs no labels. */
  public List<Tensor> outputs(Pass pass, MultiDataSet batch) {
    List<Signal> signals = run(pass, batch, null);
    return Arrays.stream(outputs).mapToObj(i -> signals.get(i).values).collect(Collectors.toList());
  }

  /** Computes the objective of each output layer. */
  public List<Objective> objectives(Pass pass, MultiDataSet batch) {
    for (int output : outputs) {
      Vertex vertex = output < inputNames.size() ? null : vertices.get(output - inputNames.size());
      if (vertex == null || vertex.head == null || lastReaders[output] != null) {
        throw new UnsupportedOperationException(
            "to be trained, each output must be an output layer that feeds no other, unlike "
                + (vertex == null ? inputNames.get(output) : vertex));
      }
    }
    checkArrays("labels", batch.getLabels(), outputs.length);
    List<Objective> objectives = new ArrayList<>();
    run(pass, batch, objectives);
    return objectives;
  }

  /** Returns every signal. Given a list of objectives, outputs go to that instead. */
  private List<Signal> run(Pass pass, MultiDataSet batch, List<Objective> objectives) {
    checkMasks("labels", batch.getLabelsMaskArrays(), outputs.length);
    List<Signal> signals = uploadInputs(pass, batch);
    for (Vertex vertex : vertices) {
      List<Signal> inputs = new ArrayList<>();
      for (int input : vertex.inputs) {
        inputs.add(signals.get(input));
      }
      int output = outputNumber(signals.size());
      if (output >= 0 && objectives != null) {
        objectives.add(
            vertex.blamed(
                () -> Objective.compute(() -> objective(pass, vertex, inputs, batch, output))));
        signals.add(null);
      } else {
        INDArray labelsMask = output >= 0 ? batch.getLabelsMaskArray(output) : null;
        Signal result =
            vertex.blamed(() -> Signal.compute(() -> forward(pass, vertex, inputs, labelsMask)));
        pass.observer.accept(vertex.name, result.values);
        signals.add(result);
      }
      for (int input : vertex.inputs) {
        if (lastReaders[input] == vertex && outputNumber(input) < 0) {
          signals.get(input).values.close();
        }
      }
    }
    return signals;
  }

  private static Signal forward(
      Pass pass, Vertex vertex, List<Signal> inputs, INDArray labelsMask) {
    Signal x = vertex.runBody(pass, inputs);
    return vertex.head == null ? x : vertex.head.output(pass, x, upload(pass, labelsMask));
  }

  private static Objective objective(
      Pass pass, Vertex vertex, List<Signal> inputs, MultiDataSet batch, int output) {
    INDArray array = batch.getLabels(output);
    Signal labels =
        new Signal(upload(pass, array), upload(pass, batch.getLabelsMaskArray(output)), array);
    return vertex.head.objective(
        pass, vertex.runBody(pass, inputs), labels, batch.getLabels(0).size(0));
  }

  private int outputNumber(int signal) {
    for (int i = 0; i < outputs.length; i++) {
      if (outputs[i] == signal) {
        return i;
      }
    }
    return -1;
  }

  private List<Signal> uploadInputs(Pass pass, MultiDataSet batch) {
    checkArrays("features", batch.getFeatures(), inputNames.size());
    checkMasks("features", batch.getFeaturesMaskArrays(), inputNames.size());
    pass.batchSize = batch.getFeatures(0).size(0);
    List<Signal> signals = new ArrayList<>();
    for (String name : inputNames) {
      INDArray array = batch.getFeatures(signals.size());
      INDArray mask = batch.getFeaturesMaskArray(signals.size());
      if (mask != null) {
        checkBinary(mask);
      }
      Signal signal =
          Signal.compute(() -> new Signal(upload(pass, array), upload(pass, mask), array));
      pass.inputMasks.put(name, signal.mask);
      pass.observer.accept(name, signal.values);
      signals.add(signal);
    }
    return signals;
  }

  private static Tensor upload(Pass pass, INDArray array) {
    return array == null ? null : Transfer.upload(array, pass.device);
  }

  private static void checkArrays(String kind, INDArray[] arrays, int count) {
    checkCount(kind, arrays == null ? 0 : arrays.length, count);
    for (INDArray array : arrays) {
      if (array == null || array.isEmpty() || array.length() == 0 || array.rank() == 0) {
        throw new DL4JInvalidInputException(
            "the "
                + kind
                + " hold no examples: "
                + (array == null ? null : array.shapeInfoToString()));
      }
    }
  }

  private static void checkMasks(String kind, INDArray[] masks, int count) {
    checkCount(kind + " masks", masks == null ? count : masks.length, count);
  }

  private static void checkCount(String kind, int given, int count) {
    if (given != count) {
      throw new DL4JInvalidInputException(
          "the network takes " + count + " arrays of " + kind + ", but got " + given);
    }
  }

  private static void checkBinary(INDArray mask) {
    try {
      Signal.requireEach(mask, x -> x == 0 || x == 1, () -> "only 0 and 1 in a features mask");
    } catch (IllegalArgumentException error) {
      throw new DL4JInvalidInputException(error.getMessage(), error);
    }
  }
}
