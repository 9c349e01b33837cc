package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Scope;
import anydnn.dl4j.tensor.Tensor;
import java.util.List;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.TrainingConfig;
import org.deeplearning4j.nn.conf.GradientNormalization;

/** Deeplearning4j's gradient normalisation. */
public final class Normalization {
  private Normalization() {}

  /** Given all the gradients of a layer, returns what is to be done to each. */
  public static UnaryOperator<Tensor> of(TrainingConfig layer, List<Tensor> gradients) {
    GradientNormalization mode = layer.getGradientNormalization();
    double limit = layer.getGradientNormalizationThreshold();
    switch (mode == null ? GradientNormalization.None : mode) {
      case None:
        return gradient -> gradient;
      case ClipElementWiseAbsoluteValue:
        return gradient -> gradient.apply("clamp", -limit, limit);
      case ClipL2PerParamType:
        return gradient -> gradient.div(excess(norm(List.of(gradient)), limit));
      case RenormalizeL2PerParamType:
        return gradient -> gradient.div(nonzero(norm(List.of(gradient))));
      case ClipL2PerLayer:
        return dividingBy(Scope.compute(() -> excess(norm(gradients), limit)));
      case RenormalizeL2PerLayer:
        return dividingBy(Scope.compute(() -> nonzero(norm(gradients))));
      default:
        throw Options.unsupported("gradientNormalization = " + mode);
    }
  }

  private static UnaryOperator<Tensor> dividingBy(Tensor divisor) {
    return gradient -> gradient.div(divisor);
  }

  private static Tensor norm(List<Tensor> gradients) {
    return gradients.stream()
        .map(gradient -> gradient.apply("square").sum())
        .reduce(Tensor::add)
        .orElseThrow()
        .apply("sqrt");
  }

  private static Tensor excess(Tensor norm, double limit) {
    return norm.apply("gt", limit).apply("where", norm.div(limit), 1);
  }

  private static Tensor nonzero(Tensor norm) {
    return norm.apply("eq", 0).apply("where", 1, norm);
  }
}
