package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Tensor;
import java.util.Arrays;
import org.deeplearning4j.nn.conf.dropout.Dropout;
import org.deeplearning4j.nn.conf.dropout.IDropout;
import org.deeplearning4j.nn.conf.dropout.SpatialDropout;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.nd4j.linalg.schedule.ISchedule;

/** The dropout of a layer's input. Deeplearning4j's p is the probability of keeping. */
final class Dropouts {
  private static final Table<IDropout, Step> TABLE =
      new Table<IDropout, Step>("dropout")
          .row(Dropout.class, Dropouts::elements)
          .row(SpatialDropout.class, Dropouts::channels);

  private Dropouts() {}

  static Step of(Layer layer) {
    if (layer.getIDropout() == null) {
      return Step.NONE;
    }
    Step dropout = TABLE.translate(layer.getIDropout());
    return (pass, x) -> pass.training ? dropout.forward(pass, x) : x;
  }

  private static Step elements(Dropout dropout) {
    return (pass, x) -> x.with(drop(pass, x.values, dropout.getP(), dropout.getPSchedule()));
  }

  private static Step channels(SpatialDropout dropout) {
    return (pass, x) -> {
      Signal.require(x.values.rank() > 2, "SpatialDropout got the shape %s", x.values);
      long[] shape = x.values.shape().clone();
      Arrays.fill(shape, 2, shape.length, 1);
      Tensor ones = Tensor.full(pass.device, 1, shape);
      return x.with(x.values.mul(drop(pass, ones, dropout.getP(), dropout.getPSchedule())));
    };
  }

  private static Tensor drop(Pass pass, Tensor x, double p, ISchedule schedule) {
    double kept = schedule == null ? p : schedule.valueAt(pass.iteration, pass.epoch);
    return x.apply("dropout", 1 - kept, pass.nextKey());
  }
}
