package anydnn.dl4j.translation;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.graph.vertex.GraphVertex;

/** Turns a network into a {@link Program}, or names everything in it that is not supported. */
public final class Translator {
  private final List<Vertex> vertices = new ArrayList<>();
  private final Map<String, List<String>> placesByRefusal = new LinkedHashMap<>();

  private Translator() {}

  /** Translates a MultiLayerNetwork. */
  public static Program translate(MultiLayerConfiguration configuration, Layer[] layers) {
    Translator translator = new Translator();
    translator.attempt("the network", () -> Options.check(configuration));
    for (int i = 0; i < layers.length; i++) {
      Layer layer = layers[i];
      NeuralNetConfiguration declared = configuration.getConf(i);
      String given = declared.getLayer().getLayerName();
      String name = given == null ? "layer" + i : given;
      int[] inputs = {i};
      InputPreProcessor preprocessor = configuration.getInputPreProcess(i);
      translator.attempt(
          name,
          () -> translator.vertices.add(new Vertex(name, inputs, preprocessor, layer, declared)));
    }
    return translator.finish(List.of("input"), new int[] {layers.length});
  }

  /** Translates a ComputationGraph, given its vertices and their topological order. */
  public static Program translate(
      ComputationGraphConfiguration configuration, GraphVertex[] vertices, int[] order) {
    Translator translator = new Translator();
    translator.attempt("the network", () -> Options.check(configuration));
    translator.attempt("the network", () -> Options.check(configuration.getDefaultConfiguration()));
    Map<String, Integer> numbers = new HashMap<>();
    configuration.getNetworkInputs().forEach(name -> numbers.put(name, numbers.size()));
    for (int index : order) {
      GraphVertex vertex = vertices[index];
      if (!vertex.isInputVertex()) {
        String name = vertex.getVertexName();
        int[] inputs = numbersOf(configuration.getVertexInputs().get(name), numbers);
        translator.attempt(name, () -> translator.add(configuration, vertex, inputs));
        numbers.put(name, numbers.size());
      }
    }
    return translator.finish(
        configuration.getNetworkInputs(), numbersOf(configuration.getNetworkOutputs(), numbers));
  }

  private static int[] numbersOf(List<String> names, Map<String, Integer> numbers) {
    return names.stream().mapToInt(numbers::get).toArray();
  }

  private void add(ComputationGraphConfiguration graph, GraphVertex vertex, int[] inputs) {
    String name = vertex.getVertexName();
    org.deeplearning4j.nn.conf.graph.GraphVertex configuration = graph.getVertices().get(name);
    if (configuration.getClass() == LayerVertex.class) {
      Options.check(configuration);
      LayerVertex declared = (LayerVertex) configuration;
      vertices.add(
          new Vertex(
              name,
              inputs,
              declared.getPreProcessor(),
              vertex.getLayer(),
              declared.getLayerConf()));
    } else {
      vertices.add(new Vertex(name, inputs, configuration));
    }
  }

  private void attempt(String place, Runnable translation) {
    try {
      translation.run();
    } catch (UnsupportedOperationException refusal) {
      placesByRefusal.computeIfAbsent(refusal.getMessage(), key -> new ArrayList<>()).add(place);
    }
  }

  private Program finish(List<String> inputs, int[] outputs) {
    if (!placesByRefusal.isEmpty()) {
      throw new UnsupportedOperationException(
          placesByRefusal.entrySet().stream()
              .map(
                  each ->
                      "\n  " + each.getKey() + " (in " + String.join(", ", each.getValue()) + ")")
              .collect(Collectors.joining("", "anydnn cannot run this network:", "")));
    }
    return new Program(inputs, vertices, outputs);
  }
}
