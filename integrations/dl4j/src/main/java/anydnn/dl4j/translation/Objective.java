package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Scope;
import anydnn.dl4j.tensor.Tensor;
import java.util.function.Supplier;

/** An output layer's score on a batch, and where the backward pass starts from it. */
public final class Objective {
  public final Tensor score;
  public final Tensor root;

  /** The gradient of the root. */
  public final Tensor seed;

  Objective(Tensor score, Tensor root, Tensor seed) {
    this.score = score;
    this.root = root;
    this.seed = seed;
  }

  /** Runs work in a scope of its own, and hands its result to the present one. */
  static Objective compute(Supplier<Objective> work) {
    Objective result =
        Scope.get(
            () -> {
              Objective made = work.get();
              return new Objective(made.score.retain(), made.root.retain(), made.seed.retain());
            });
    return new Objective(Scope.own(result.score), Scope.own(result.root), Scope.own(result.seed));
  }
}
