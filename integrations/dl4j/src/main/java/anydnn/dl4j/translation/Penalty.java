package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.api.Layer;
import org.nd4j.linalg.learning.regularization.L1Regularization;
import org.nd4j.linalg.learning.regularization.L2Regularization;
import org.nd4j.linalg.learning.regularization.Regularization;
import org.nd4j.linalg.learning.regularization.WeightDecay;
import org.nd4j.linalg.schedule.ISchedule;

/** One regularisation of a parameter. */
public final class Penalty {
  private enum Kind {
    L1,
    L2,
    DECAY,
    DECAY_BY_RATE
  }

  private static final Table<Regularization, Penalty> TABLE =
      new Table<Regularization, Penalty>("regularisation")
          .row(L1Regularization.class, r -> new Penalty(Kind.L1, r.getL1()))
          .row(L2Regularization.class, r -> new Penalty(Kind.L2, r.getL2()))
          .row(
              WeightDecay.class,
              r -> new Penalty(r.isApplyLR() ? Kind.DECAY_BY_RATE : Kind.DECAY, r.getCoeff()));

  private final Kind kind;
  private final ISchedule strength;

  private Penalty(Kind kind, ISchedule strength) {
    this.kind = kind;
    this.strength = strength;
  }

  /** Lists those of a layer's parameter. */
  public static List<Penalty> of(Layer layer, String parameter) {
    List<Penalty> penalties = new ArrayList<>();
    List<Regularization> configured = layer.getConfig().getRegularizationByParam(parameter);
    if (configured != null) {
      configured.forEach(each -> penalties.add(TABLE.translate(each)));
    }
    return penalties;
  }

  /** Returns a score with this penalty added. */
  public Tensor addToScore(Pass pass, Tensor score, Tensor parameter) {
    return kind == Kind.L1
        ? score.apply("add_scaled", parameter.apply("abs").sum(), strengthIn(pass))
        : score.apply("add_scaled", parameter.apply("square").sum(), strengthIn(pass) / 2);
  }

  /** Returns the gradient that the updater is to see. */
  public Tensor addToGradient(Pass pass, Tensor gradient, Tensor parameter) {
    if (kind == Kind.L1) {
      return gradient.apply("add_scaled", parameter.apply("sign"), strengthIn(pass));
    }
    return kind == Kind.L2 ? gradient.apply("add_scaled", parameter, strengthIn(pass)) : gradient;
  }

  /** Returns the share of the parameter that a step takes away, apart from the updater. */
  public double decay(Pass pass, double rate) {
    if (kind == Kind.DECAY_BY_RATE) {
      return strengthIn(pass) * rate;
    }
    return kind == Kind.DECAY ? strengthIn(pass) : 0;
  }

  private double strengthIn(Pass pass) {
    return strength.valueAt(pass.iteration, pass.epoch);
  }
}
