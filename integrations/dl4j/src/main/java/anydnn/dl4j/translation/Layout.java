package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Device;
import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.TrainingConfig;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Converts between a parameter's stretch of Deeplearning4j's flat vector and the form that the
 * library computes with. Its gradient and its updater's state are laid out alike.
 */
public final class Layout {
  private final long[] flatShape; // of the stretch, read in row-major order
  private final UnaryOperator<Tensor> toDevice;
  private final UnaryOperator<Tensor> toHost;

  private Layout(long[] flatShape, UnaryOperator<Tensor> toDevice, UnaryOperator<Tensor> toHost) {
    this.flatShape = flatShape;
    this.toDevice = toDevice;
    this.toHost = toHost;
  }

  /** Returns the layout of a layer's parameter, given its name and Deeplearning4j's view of it. */
  public static Layout of(TrainingConfig layer, String name, INDArray view) {
    if (view.rank() == 4) {
      return new Layout(view.shape(), Tensor::channelsLast, x -> x);
    }
    // Matrices are column-major [in, out], and so row-major [out, in].
    boolean isMatrix = name.equals("W") || name.equals("RW");
    long[] shape = isMatrix ? new long[] {view.size(1), view.size(0)} : new long[] {view.length()};
    if (layer instanceof LSTM) {
      // From (candidate, forget, output, input) to (input, forget, candidate, output), and back.
      return new Layout(shape, x -> gates(x, 3, 1, 0, 2), x -> gates(x, 2, 1, 3, 0));
    }
    if (isMatrix && (layer instanceof EmbeddingLayer || layer instanceof EmbeddingSequenceLayer)) {
      return new Layout(shape, x -> x.permute(1, 0).apply("contiguous"), x -> x.permute(1, 0));
    }
    return new Layout(shape, x -> x, x -> x);
  }

  private static Tensor gates(Tensor x, int... order) {
    long width = x.size(0) / order.length;
    Tensor[] blocks = new Tensor[order.length];
    for (int i = 0; i < order.length; i++) {
      blocks[i] = x.slice(0, order[i] * width, (order[i] + 1) * width);
    }
    return Tensor.cat(0, blocks);
  }

  public Tensor upload(INDArray flat, long offset, Device device) {
    return toDevice.apply(Transfer.upload(flat, offset, flatShape, device));
  }

  public void download(Tensor tensor, INDArray flat, long offset) {
    Transfer.download(toHost.apply(tensor.detach()), flat, offset);
  }
}
