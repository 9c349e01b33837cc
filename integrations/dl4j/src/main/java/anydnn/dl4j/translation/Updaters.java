package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.List;
import java.util.function.Function;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;

/** ND4J's updaters. Each keeps the state that ND4J's does, in the same order. */
public final class Updaters {
  /** Makes what one step's updates share. */
  public interface Updater {
    Update prepare(Pass pass, double rate);
  }

  /** Changes one parameter and its state in place. */
  public interface Update {
    void apply(Tensor parameter, Tensor gradient, List<Tensor> state);
  }

  /** Advances the state, and returns what the learning rate multiplies. */
  private interface Direction {
    Tensor of(Tensor gradient, List<Tensor> state);
  }

  private static final Table<IUpdater, Updater> TABLE =
      new Table<IUpdater, Updater>("updater")
          .row(NoOp.class, u -> descent((g, state) -> g))
          .row(Sgd.class, u -> descent((g, state) -> g))
          .row(Nesterovs.class, Updaters::nesterovs)
          .row(AdaGrad.class, Updaters::adaGrad)
          .row(RmsProp.class, Updaters::rmsProp)
          .row(AdaDelta.class, Updaters::adaDelta)
          .row(AdaMax.class, Updaters::adaMax)
          .row(Nadam.class, Updaters::nadam)
          .row(Adam.class, u -> adam(u.getBeta1(), u.getBeta2(), u.getEpsilon()))
          .row(AMSGrad.class, u -> adam(u.getBeta1(), u.getBeta2(), u.getEpsilon()));

  private Updaters() {}

  public static Updater of(IUpdater updater) {
    return TABLE.translate(updater);
  }

  private static Updater descent(Direction direction) {
    return (pass, rate) ->
        (parameter, gradient, state) -> {
          Tensor way = direction.of(gradient, state);
          parameter.apply("sgd_step_", way, null, rate, 0, null, 0, 0, false, false);
        };
  }

  /** ND4J's velocity holds past changes of the parameter, so the rate goes into the gradient. */
  private static Updater nesterovs(Nesterovs updater) {
    return (pass, rate) -> {
      double momentum = updater.currentMomentum(pass.iteration, pass.epoch);
      return (parameter, gradient, state) ->
          parameter.apply(
              "sgd_step_",
              gradient.mul(-rate),
              null,
              -1,
              0,
              state.get(0),
              momentum,
              0,
              true,
              false);
    };
  }

  private static Updater adaGrad(AdaGrad updater) {
    return (pass, rate) -> {
      Tensor step = stepOf(pass);
      return (parameter, gradient, state) ->
          parameter.apply(
              "adagrad_step_",
              gradient,
              null,
              rate,
              0,
              state.get(0),
              step,
              0,
              updater.getEpsilon());
    };
  }

  private static Updater rmsProp(RmsProp u) {
    return descent(
        (g, state) -> g.apply("rmsprop_direction_", state.get(0), u.getRmsDecay(), u.getEpsilon()));
  }

  private static Updater adaDelta(AdaDelta u) {
    return descent(
        (g, state) ->
            g.apply("adadelta_direction_", state.get(0), state.get(1), u.getRho(), u.getEpsilon()));
  }

  private static Updater adaMax(AdaMax u) {
    return corrected(
        u.getBeta1(),
        scale ->
            (g, state) ->
                g.apply(
                    "adamax_direction_",
                    state.get(0),
                    state.get(1),
                    u.getBeta1(),
                    u.getBeta2(),
                    scale));
  }

  private static Updater nadam(Nadam u) {
    return corrected(
        u.getBeta1(),
        scale ->
            (g, state) ->
                g.apply(
                    "nadam_direction_",
                    state.get(0),
                    state.get(1),
                    u.getBeta1(),
                    u.getBeta2(),
                    u.getEpsilon(),
                    scale));
  }

  /** For rules that correct only the mean for its bias. */
  private static Updater corrected(double beta1, Function<Tensor, Direction> direction) {
    return (pass, rate) -> descent(direction.apply(correction(pass, beta1, 0))).prepare(pass, rate);
  }

  private static Tensor correction(Pass pass, double beta1, double beta2) {
    return stepOf(pass).apply("adam_corrections", beta1, beta2, 0);
  }

  private static Tensor stepOf(Pass pass) {
    return Tensor.full(pass.device, pass.iteration + 1);
  }

  /** ND4J does not correct epsilon for bias. A third state, the peak, makes this AMSGrad. */
  private static Updater adam(double beta1, double beta2, double epsilon) {
    return (pass, rate) -> {
      Tensor scale = correction(pass, beta1, beta2);
      return (parameter, gradient, state) -> {
        Tensor peak = state.size() > 2 ? state.get(2) : null;
        parameter.apply(
            "adam_step_",
            gradient,
            null,
            rate,
            0,
            state.get(0),
            state.get(1),
            peak,
            beta1,
            beta2,
            scale,
            epsilon,
            false);
      };
    };
  }
}
