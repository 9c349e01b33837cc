package anydnn.dl4j.training;

import anydnn.dl4j.tensor.Scope;
import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import anydnn.dl4j.translation.Pass;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import org.deeplearning4j.nn.gradient.DefaultGradient;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.indexing.NDArrayIndex;

/** Fetches a step's activations, gradients and updates, if a listener has a method for them. */
final class Inspection {
  private static final ClassValue<Set<String>> OWN_METHODS =
      new ClassValue<>() {
        @Override
        protected Set<String> computeValue(Class<?> listener) {
          Set<String> names = new HashSet<>();
          for (Method method : listener.getMethods()) {
            if (method.getDeclaringClass() != BaseTrainingListener.class) {
              names.add(method.getName());
            }
          }
          return names;
        }
      };

  private final Host host;
  private final Weights weights;
  private final Optimizer optimizer;
  private final boolean wantsActivations;
  private final boolean wantsGradients;
  private final Map<String, INDArray> activations = new LinkedHashMap<>();
  private final List<Tensor> before = new ArrayList<>();

  Inspection(Host host, Weights weights, Optimizer optimizer, Pass pass) {
    this.host = host;
    this.weights = weights;
    this.optimizer = optimizer;
    wantsActivations = isHeard("onForwardPass");
    wantsGradients = isHeard("onBackwardPass") || isHeard("onGradientCalculation");
    if (wantsActivations) {
      pass.observe((name, values) -> activations.put(name, Transfer.download(values)));
    }
  }

  /** Deeplearning4j's listeners see gradients summed over the batch. */
  void afterBackward(Gradients gradients, long batchSize) {
    host.showGradient(null);
    if (wantsActivations) {
      host.listeners().forEach(listener -> host.showActivations(listener, activations));
    }
    if (wantsGradients) {
      show(parameter -> gradients.of(parameter).mul(parameter.isLearned ? batchSize : 1));
      host.listeners().forEach(listener -> listener.onBackwardPass(host.model()));
      host.listeners().forEach(listener -> listener.onGradientCalculation(host.model()));
    }
  }

  void beforeUpdate() {
    if (wantsGradients) {
      weights.mirror.tensors().forEach(tensor -> before.add(tensor.apply("clone")));
    }
  }

  /** From then on they see what the step subtracted. */
  void afterUpdate() {
    if (wantsGradients) {
      show(parameter -> before.get(parameter.number).sub(weights.tensorOf(parameter)));
    }
  }

  private boolean isHeard(String method) {
    for (TrainingListener listener : host.listeners()) {
      if (OWN_METHODS.get(listener.getClass()).contains(method)) {
        return true;
      }
    }
    return false;
  }

  private void show(Function<Parameter, Tensor> values) {
    INDArray flat = optimizer.original.getFlattenedGradientsView();
    INDArray vector = flat.reshape(flat.length());
    Gradient gradient = new DefaultGradient(flat);
    for (Parameter parameter : weights.parameters) {
      Scope.run(() -> parameter.layout.download(values.apply(parameter), flat, parameter.offset));
      INDArray view = parameter.view;
      INDArray stretch =
          vector.get(NDArrayIndex.interval(parameter.offset, parameter.offset + view.length()));
      gradient.setGradientFor(
          host.prefixOf(parameter.layer) + "_" + parameter.name,
          stretch.reshape(view.ordering(), view.shape()));
    }
    host.showGradient(gradient);
  }
}
