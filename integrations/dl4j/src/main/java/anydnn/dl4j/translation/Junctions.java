package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.List;
import java.util.function.BinaryOperator;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.graph.PreprocessorVertex;
import org.deeplearning4j.nn.conf.graph.ScaleVertex;
import org.deeplearning4j.nn.conf.graph.ShiftVertex;
import org.deeplearning4j.nn.conf.graph.SubsetVertex;
import org.deeplearning4j.nn.conf.graph.rnn.LastTimeStepVertex;

/** The vertices of a ComputationGraph that hold no layer. */
final class Junctions {
  /** The forward pass of any vertex. */
  interface Junction {
    Signal forward(Pass pass, List<Signal> inputs);
  }

  private static final Table<GraphVertex, Junction> TABLE =
      new Table<GraphVertex, Junction>("vertex")
          .row(MergeVertex.class, Junctions::merge)
          .row(ElementWiseVertex.class, vertex -> (pass, inputs) -> combine(vertex.getOp(), inputs))
          .row(
              ScaleVertex.class, v -> single((pass, x) -> x.with(x.values.mul(v.getScaleFactor()))))
          .row(
              ShiftVertex.class, v -> single((pass, x) -> x.with(x.values.add(v.getShiftFactor()))))
          .row(SubsetVertex.class, vertex -> single((pass, x) -> subset(vertex, x)))
          .row(PreprocessorVertex.class, v -> single(Preprocessors.of(v.getPreProcessor())))
          .row(LastTimeStepVertex.class, Junctions::lastTimeStep);

  private Junctions() {}

  static Junction of(GraphVertex vertex) {
    return TABLE.translate(vertex);
  }

  static Junction single(Step step) {
    return (pass, inputs) -> {
      Signal.require(inputs.size() == 1, "expected one input, got %d", inputs.size());
      return step.forward(pass, inputs.get(0));
    };
  }

  private static Junction merge(MergeVertex vertex) {
    return (pass, inputs) -> {
      Tensor[] parts = inputs.stream().map(x -> x.values).toArray(Tensor[]::new);
      return new Signal(Tensor.cat(vertex.getMergeAxis(), parts), unionOfMasks(inputs));
    };
  }

  private static Junction lastTimeStep(LastTimeStepVertex vertex) {
    return single(
        (pass, x) ->
            Sequences.lastStep(
                new Signal(x.values, pass.inputMasks.get(vertex.getMaskArrayInputName()))));
  }

  private static Signal subset(SubsetVertex vertex, Signal x) {
    Signal.require(
        x.values.rank() > 1 && vertex.getTo() < x.values.size(1),
        "the shape %s has no column %d",
        x.values,
        vertex.getTo());
    return x.with(x.values.slice(1, vertex.getFrom(), vertex.getTo() + 1));
  }

  private static Signal combine(ElementWiseVertex.Op op, List<Signal> inputs) {
    Tensor result = inputs.stream().map(x -> x.values).reduce(operator(op)).orElseThrow();
    return new Signal(
        op == ElementWiseVertex.Op.Average ? result.div(inputs.size()) : result,
        unionOfMasks(inputs));
  }

  private static BinaryOperator<Tensor> operator(ElementWiseVertex.Op op) {
    switch (op) {
      case Add:
      case Average:
        return Tensor::add;
      case Subtract:
        return Tensor::sub;
      case Product:
        return Tensor::mul;
      case Max: // a tie goes to the first
        return (a, b) ->
            b.apply("gt", a).apply("logical_or", b.apply("isnan")).apply("where", b, a);
      default:
        throw Options.unsupported("ElementWiseVertex.op = " + op);
    }
  }

  private static Tensor unionOfMasks(List<Signal> inputs) {
    if (inputs.stream().anyMatch(x -> x.mask == null)) {
      return null;
    }
    return inputs.stream().map(x -> x.mask).reduce((a, b) -> a.apply("maximum", b)).orElseThrow();
  }
}
