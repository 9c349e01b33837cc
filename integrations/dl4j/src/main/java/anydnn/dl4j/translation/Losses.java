package anydnn.dl4j.translation;

import static anydnn.dl4j.translation.Signal.require;

import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import java.util.function.BinaryOperator;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.ActivationSoftmax;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.impl.LossBinaryXENT;
import org.nd4j.linalg.lossfunctions.impl.LossHinge;
import org.nd4j.linalg.lossfunctions.impl.LossKLD;
import org.nd4j.linalg.lossfunctions.impl.LossL1;
import org.nd4j.linalg.lossfunctions.impl.LossL2;
import org.nd4j.linalg.lossfunctions.impl.LossMAE;
import org.nd4j.linalg.lossfunctions.impl.LossMAPE;
import org.nd4j.linalg.lossfunctions.impl.LossMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossMSE;
import org.nd4j.linalg.lossfunctions.impl.LossMSLE;
import org.nd4j.linalg.lossfunctions.impl.LossNegativeLogLikelihood;
import org.nd4j.linalg.lossfunctions.impl.LossPoisson;
import org.nd4j.linalg.lossfunctions.impl.LossSparseMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossSquaredHinge;

/** ND4J's loss functions, on matrices with a row for each example or time step. */
final class Losses {
  /** A loss of the values before their activation. The labels' mask goes with them. */
  interface Loss {
    Objective of(Pass pass, IActivation activation, Tensor z, Signal labels, long batchSize);
  }

  private static final int UNREDUCED = 0;

  // In each formula, p is the prediction and y the label.
  private static final Table<ILossFunction, Loss> TABLE =
      new Table<ILossFunction, Loss>("loss")
          .row(LossMCXENT.class, Losses::crossEntropy)
          .row(LossNegativeLogLikelihood.class, Losses::crossEntropy)
          .row(LossSparseMCXENT.class, Losses::sparseCrossEntropy)
          .row(LossBinaryXENT.class, Losses::binaryCrossEntropy)
          .row(LossL2.class, f -> summed(f.getWeights(), Losses::squaredError))
          .row(LossMSE.class, f -> averaged(f.getWeights(), Losses::squaredError))
          .row(LossL1.class, f -> summed(f.getWeights(), Losses::absoluteError))
          .row(LossMAE.class, f -> averaged(f.getWeights(), Losses::absoluteError))
          .row(
              LossMSLE.class,
              f ->
                  averaged(
                      f.getWeights(), (p, y) -> squaredError(p.apply("log1p"), y.apply("log1p"))))
          .row(
              LossMAPE.class,
              f ->
                  averaged(
                      f.getWeights(), (p, y) -> absoluteError(p, y).div(y.apply("abs")).mul(100)))
          .row(LossHinge.class, f -> summed(null, Losses::hinge))
          .row(LossSquaredHinge.class, f -> Losses::squaredHinge)
          .row(LossPoisson.class, f -> summed(null, (p, y) -> p.sub(y.apply("xlogy", p))))
          .row(LossKLD.class, f -> summed(null, Losses::divergence));

  private Losses() {}

  static Loss of(ILossFunction loss, IActivation activation) {
    if (loss instanceof LossBinaryXENT && activation instanceof ActivationSoftmax) {
      throw Options.unsupported("LossBinaryXENT after a softmax");
    }
    return TABLE.translate(loss);
  }

  private static Tensor squaredError(Tensor p, Tensor y) {
    return p.apply("mse_loss", y, UNREDUCED);
  }

  private static Tensor absoluteError(Tensor p, Tensor y) {
    return p.apply("l1_loss", y, UNREDUCED);
  }

  private static Tensor hinge(Tensor p, Tensor y) {
    return Tensor.call("sub", 1, p.mul(y)).apply("relu");
  }

  /** ND4J squares the mask along with the loss. */
  private static Objective squaredHinge(
      Pass pass, IActivation activation, Tensor z, Signal labels, long batchSize) {
    return summed(null, (p, y) -> masked(hinge(p, y), labels).apply("square"))
        .of(pass, activation, z, new Signal(labels.values, null), batchSize);
  }

  /** ND4J clips the score, but not its gradient. */
  private static Tensor divergence(Tensor p, Tensor y) {
    Tensor logarithm = p.apply("clamp", Nd4j.EPS_THRESHOLD, 1).apply("log");
    return logarithm
        .apply("kl_div", y.apply("clamp", Nd4j.EPS_THRESHOLD, 1), UNREDUCED)
        .withGradientOf(y.apply("xlogy", p).apply("neg"));
  }

  private static Loss binaryCrossEntropy(LossBinaryXENT loss) {
    double eps = loss.getClipEps();
    return summed(
        loss.getWeights(),
        (p, y) -> {
          Tensor clipped = eps > 0 ? p.apply("clamp", eps, 1 - eps).withGradientOf(p) : p;
          return clipped.apply("binary_cross_entropy", y, UNREDUCED);
        });
  }

  private static Loss sparseCrossEntropy(LossSparseMCXENT loss) {
    Loss dense = crossEntropy(loss);
    return (pass, activation, z, labels, batchSize) -> {
      require(
          labels.values.hasShape(z.size(0), 1) || labels.values.hasShape(z.size(0)),
          "expected one class for each of %d rows, got labels of shape %s",
          z.size(0),
          labels.values);
      Tensor oneHot = labels.indicesBelow(z.size(1)).reshape(-1).apply("one_hot", z.size(1));
      return dense.of(pass, activation, z, labels.with(oneHot.toFloats()), batchSize);
    };
  }

  /**
   * After a softmax, ND4J's gradient is p - y whatever y sums to, and only the score is clipped.
   */
  private static Loss crossEntropy(LossMCXENT loss) {
    INDArray weights = loss.getWeights();
    Loss general = summed(weights, (p, y) -> y.apply("xlogy", p).apply("neg"));
    return (pass, activation, z, labels, batchSize) -> {
      if (!(activation instanceof ActivationSoftmax)) {
        return general.of(pass, activation, z, labels, batchSize);
      }
      require(
          labels.mask == null || labels.mask.size(1) == 1,
          "cross-entropy after a softmax cannot mask single outputs, got a mask of shape %s",
          labels.mask);
      Tensor y = weighted(pass, fitting(labels, z), weights);
      Tensor logarithm = z.detach().apply("log_softmax", 1);
      Tensor p = logarithm.apply("exp");
      Tensor slope = (weights == null ? p : p.mul(y.sum(1))).sub(y);
      Tensor losses = y.mul(logarithm.apply("maximum", Math.log(loss.getSoftmaxClipEps())));
      return new Objective(
          masked(losses, labels).sum().div(-batchSize), z, masked(slope, labels).div(batchSize));
    };
  }

  private static Loss averaged(INDArray weights, BinaryOperator<Tensor> formula) {
    return summed(weights, (p, y) -> formula.apply(p, y).div(p.size(1)));
  }

  private static Loss summed(INDArray weights, BinaryOperator<Tensor> formula) {
    return (pass, activation, z, labels, batchSize) -> {
      Tensor losses = formula.apply(Activations.of(activation).apply(z), fitting(labels, z));
      Tensor score = masked(weighted(pass, losses, weights), labels).sum().div(batchSize);
      return new Objective(score.detach(), score, Tensor.full(pass.device, 1));
    };
  }

  private static Tensor fitting(Signal labels, Tensor z) {
    require(
        labels.values.hasShape(z.shape()),
        "outputs of shape %s do not fit labels of shape %s",
        z,
        labels.values);
    return labels.values;
  }

  private static Tensor weighted(Pass pass, Tensor x, INDArray weights) {
    if (weights == null) {
      return x;
    }
    require(
        weights.length() == x.size(1),
        "the loss has %d weights for %d outputs",
        weights.length(),
        x.size(1));
    return x.mul(Transfer.upload(weights, pass.device).reshape(-1));
  }

  private static Tensor masked(Tensor x, Signal labels) {
    return labels.mask == null ? x : x.mul(labels.mask);
  }
}
