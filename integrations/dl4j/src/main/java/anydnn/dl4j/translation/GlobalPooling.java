package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.Arrays;
import java.util.stream.LongStream;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;

/** Pools over all of time or space, and leaves out masked steps. */
final class GlobalPooling implements Step {
  private final GlobalPoolingLayer layer;

  GlobalPooling(GlobalPoolingLayer layer) {
    int[] dims = layer.getPoolingDimensions();
    if (dims != null
        && !Arrays.equals(dims, new int[] {2})
        && !Arrays.equals(dims, new int[] {2, 3})) {
      throw Options.unsupported("poolingDimensions = " + Arrays.toString(dims));
    }
    this.layer = layer;
  }

  @Override
  public Signal forward(Pass pass, Signal x) {
    int[] chosen = layer.getPoolingDimensions();
    Signal.require(
        chosen == null ? x.values.rank() > 2 : x.values.rank() == 2 + chosen.length,
        "cannot pool over time or space in the shape %s",
        x.values);
    Tensor pooled = pool(x.values, x.mask == null ? null : x.stepMask());
    return new Signal(
        layer.isCollapseDimensions() ? pooled.reshape(pooled.size(0), pooled.size(1)) : pooled,
        null);
  }

  private Tensor pool(Tensor x, Tensor mask) {
    long[] dims = LongStream.range(2, x.rank()).toArray();
    switch (layer.getPoolingType()) {
      case MAX:
        return fill(x, mask, Double.NEGATIVE_INFINITY).apply("amax", dims, true);
      case SUM:
        return fill(x, mask, 0).apply("sum", dims, true);
      case AVG:
        return mask == null
            ? x.apply("mean", dims, true)
            : fill(x, mask, 0).sum(2).div(mask.sum(2));
      case PNORM:
        return fill(x, mask, 0).apply("vector_norm", dims, true, layer.getPnorm());
      default:
        throw Options.unsupported("poolingType = " + layer.getPoolingType());
    }
  }

  private static Tensor fill(Tensor x, Tensor mask, double filler) {
    return mask == null ? x : mask.apply("ne", 0).apply("where", x, filler);
  }
}
