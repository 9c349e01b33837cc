package anydnn.dl4j.training;

import anydnn.dl4j.tensor.Autograd;
import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.translation.Objective;
import anydnn.dl4j.translation.Pass;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.api.Layer;

/** Serves one pass with parameters, and gathers their gradients, averaged over the batch. */
final class Gradients implements Pass.Store, AutoCloseable {
  private final Weights weights;
  private final Tensor[] gradients;

  Gradients(Weights weights) {
    this.weights = weights;
    gradients = new Tensor[weights.parameters.size()];
  }

  @Override
  public Tensor get(Layer layer, String name) {
    Parameter parameter = weights.find(layer, name);
    return parameter == null ? null : weights.tensorOf(parameter);
  }

  @Override
  public void propose(Layer layer, String name, Tensor decrease) {
    gradients[weights.find(layer, name).number] = decrease.retain();
  }

  /** Runs the backward pass. */
  void gather(List<Objective> objectives) {
    List<Tensor> roots = new ArrayList<>();
    List<Tensor> seeds = new ArrayList<>();
    for (Objective objective : objectives) {
      roots.add(objective.root);
      seeds.add(objective.seed);
    }
    List<Parameter> learned = new ArrayList<>(weights.parameters);
    learned.removeIf(parameter -> !parameter.isLearned);
    List<Tensor> leaves = new ArrayList<>();
    learned.forEach(parameter -> leaves.add(weights.tensorOf(parameter)));

    List<Tensor> found = Autograd.gradients(roots, seeds, leaves);
    for (int i = 0; i < found.size(); i++) {
      Tensor gradient = found.get(i) == null ? leaves.get(i).apply("full_like", 0) : found.get(i);
      gradients[learned.get(i).number] = gradient.retain();
    }
  }

  Tensor of(Parameter parameter) {
    return gradients[parameter.number];
  }

  @Override
  public void close() {
    for (Tensor gradient : gradients) {
      if (gradient != null) {
        gradient.close();
      }
    }
  }
}
