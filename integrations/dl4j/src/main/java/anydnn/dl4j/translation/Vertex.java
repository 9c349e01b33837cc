package anydnn.dl4j.translation;

import java.util.List;
import java.util.function.Supplier;
import org.deeplearning4j.exception.DL4JInvalidInputException;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.layers.wrapper.BaseWrapperLayer;

/** A translated layer with its preprocessor, or another vertex of a graph. */
final class Vertex {
  final String name;

  /** Numbers of signals: the network's inputs come first, and then each vertex's result. */
  final int[] inputs;

  /** Null for a vertex without one. */
  final Layer layer;

  /** An output layer, which comes after the body; or null. */
  final Head head;

  private final Object configuration;
  private final Junctions.Junction body;

  Vertex(String name, int[] inputs, GraphVertex vertex) {
    this.name = name;
    this.inputs = inputs;
    layer = null;
    head = null;
    configuration = vertex;
    body = Junctions.of(vertex);
  }

  Vertex(
      String name,
      int[] inputs,
      InputPreProcessor preprocessor,
      Layer layer,
      NeuralNetConfiguration declared) {
    this.name = name;
    this.inputs = inputs;
    this.layer = layer;
    configuration = declared.getLayer();
    // A wrapper shows the settings of the layer inside it, and freezing adds one undeclared.
    boolean takesLastStep = configuration.getClass() == LastTimeStep.class;
    Layer inner = takesLastStep ? ((BaseWrapperLayer) layer).getUnderlying() : layer;
    if (inner instanceof BaseWrapperLayer) {
      throw Options.unsupported("the layer " + inner.getClass().getName());
    }
    Options.check(inner.conf());
    var settings = takesLastStep ? inner.conf().getLayer() : declared.getLayer();

    head = Head.TABLE.has(settings) && !takesLastStep ? Head.TABLE.translate(settings) : null;
    Step step = Preprocessors.of(preprocessor);
    if (head == null) {
      step = step.then(takesLastStep ? Layers.lastStepOf(settings) : Layers.of(settings));
    }
    body = Junctions.single(step);
    for (String parameter : layer.paramTable().keySet()) {
      Updaters.of(layer.getConfig().getUpdaterByParam(parameter));
      Penalty.of(layer, parameter);
    }
  }

  Signal runBody(Pass pass, List<Signal> signals) {
    pass.previous = pass.layer;
    pass.layer = layer;
    return body.forward(pass, signals);
  }

  /** Runs work, and puts this vertex's name in front of its complaints about the data. */
  <T> T blamed(Supplier<T> work) {
    try {
      return work.get();
    } catch (IllegalArgumentException error) {
      throw new DL4JInvalidInputException(this + ": " + error.getMessage(), error);
    } catch (UnsupportedOperationException error) {
      throw new UnsupportedOperationException(this + ": " + error.getMessage(), error);
    }
  }

  @Override
  public String toString() {
    return "'" + name + "' (" + configuration.getClass().getSimpleName() + ")";
  }
}
