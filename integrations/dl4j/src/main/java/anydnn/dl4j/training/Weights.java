package anydnn.dl4j.training;

import anydnn.dl4j.tensor.Device;
import anydnn.dl4j.tensor.Tensor;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.api.Layer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** A network's parameters, on the host and on the device. */
final class Weights {
  final Mirror mirror;

  /** In the order of the flat vector. */
  final List<Parameter> parameters = new ArrayList<>();

  /** The same, grouped by layer. */
  final List<List<Parameter>> groups = new ArrayList<>();

  private final Map<Layer, Map<String, Parameter>> byLayer = new IdentityHashMap<>();

  Weights(List<Layer> layers, INDArray flat, Device device) {
    mirror = new Mirror(flat, device);
    long offset = 0;
    for (Layer layer : layers) {
      Map<String, Parameter> table = new LinkedHashMap<>();
      for (String name : layer.paramTable().keySet()) {
        Parameter parameter = new Parameter(layer, name, parameters.size(), offset);
        mirror.add(offset, parameter.layout, parameter.isLearned);
        parameters.add(parameter);
        table.put(name, parameter);
        offset += parameter.view.length();
      }
      byLayer.put(layer, table);
      if (!table.isEmpty()) {
        groups.add(new ArrayList<>(table.values()));
      }
    }
  }

  /** Returns null for a parameter that the layer lacks. */
  Parameter find(Layer layer, String name) {
    return byLayer.get(layer).get(name);
  }

  Tensor tensorOf(Parameter parameter) {
    return mirror.tensors().get(parameter.number);
  }
}
