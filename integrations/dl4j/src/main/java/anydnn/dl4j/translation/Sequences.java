package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.ActivationSigmoid;
import org.nd4j.linalg.activations.impl.ActivationTanH;

/** Layers on sequences of shape [batch, width, time], with masks of shape [batch, time]. */
final class Sequences {
  private static final int LSTM_KIND = 2;
  private static final double SHUT = -1e30;

  private Sequences() {}

  /** Only inside LastTimeStep does Deeplearning4j's LSTM clear its state at masked steps. */
  static Step lstm(LSTM layer, boolean obeysMask) {
    requireClass("activation", layer.getActivationFn(), ActivationTanH.class);
    requireClass("gate activation", layer.getGateActivationFn(), ActivationSigmoid.class);
    return Dropouts.of(layer).then((pass, x) -> x.with(run(layer, pass, x, obeysMask)));
  }

  /** Takes each sequence's last step that is not masked. */
  static Signal lastStep(Signal x) {
    Signal.require(x.values.rank() == 3, "expected a sequence, got the shape %s", x.values);
    if (x.mask == null) {
      return new Signal(x.values.apply("select", 2, -1), null);
    }
    // The count of unmasked steps so far first reaches its peak there.
    Tensor last = x.stepMask().apply("cumsum", 2).apply("argmax", 2, true);
    Tensor places = last.apply("expand", new long[] {x.values.size(0), x.values.size(1), 1});
    return new Signal(x.values.apply("gather", 2, places).apply("squeeze", 2), null);
  }

  /** Turns [batch, width, time] into [time * batch, width]. */
  static Tensor toRows(Tensor x) {
    Signal.require(x.rank() == 3, "expected the shape [batch, width, time], got %s", x);
    return x.permute(2, 0, 1).reshape(-1, x.size(1));
  }

  static Tensor fromRows(Tensor rows, long batchSize) {
    Signal.require(
        rows.rank() == 2 && rows.size(0) % batchSize == 0,
        "the shape %s does not divide into %d sequences",
        rows,
        batchSize);
    return rows.reshape(-1, batchSize, rows.size(1)).permute(1, 2, 0);
  }

  private static void requireClass(String role, IActivation activation, Class<?> expected) {
    if (activation.getClass() != expected) {
      throw Options.unsupported("an LSTM with the " + role + " " + activation);
    }
  }

  private static Tensor run(LSTM layer, Pass pass, Signal x, boolean obeysMask) {
    Tensor steps = x.expect(3, layer.getNIn()).permute(2, 0, 1);
    Tensor weight = pass.parameter("W");
    boolean clears = obeysMask && x.mask != null;
    if (clears) {
      // One more input, 1 at masked steps, shuts every gate, and so clears the state.
      steps = Tensor.cat(2, steps, Tensor.call("sub", 1, x.stepMask()).permute(2, 0, 1));
      weight = Tensor.cat(1, weight, Tensor.full(pass.device, SHUT, weight.size(0), 1));
    }
    Tensor hiddenWeight = pass.parameter("RW");
    Tensor bias = pass.parameter("b");
    List<Object> arguments = new ArrayList<>();
    Collections.addAll(
        arguments, steps, weight, hiddenWeight, bias, null, null, null, LSTM_KIND, false);
    // The result is the same, but its steps can run beside those of the layer below.
    boolean isStacked = followsLstm(pass) && layer.getIDropout() == null && !clears;
    if (isStacked) {
      arguments.add(null); // no factors
    }
    return Tensor.call(isStacked ? "stacked_rnn_layer" : "rnn_layer", arguments.toArray())
        .permute(1, 2, 0);
  }

  private static boolean followsLstm(Pass pass) {
    return pass.previous != null && pass.previous.conf().getLayer() instanceof LSTM;
  }
}
