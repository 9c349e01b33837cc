package anydnn.dl4j.tensor;

import static anydnn.dl4j.tensor.Library.check;

import anydnn.dl4j.capi.Capi;
import java.lang.ref.Reference;
import java.util.stream.LongStream;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.factory.Nd4j;

/** Copies float32 values between ND4J's arrays and a device. */
public final class Transfer {
  private Transfer() {}

  /** Returns an array's values as floats without gaps, in either order: itself if they are so. */
  public static INDArray dense(INDArray array) {
    INDArray floats = array.castTo(DataType.FLOAT);
    return Shape.hasDefaultStridesForShape(floats) ? floats : floats.dup('c');
  }

  /** Points at the elements of a dense array, from {@code offset} on. It keeps no array alive. */
  public static FloatPointer pointer(INDArray dense, long offset, long length) {
    if (dense.wasClosed()) {
      throw new IllegalStateException("the array has been closed");
    }
    // The address itself must move: as a void*, JavaCPP would take a position for bytes.
    FloatPointer start = new FloatPointer(dense.data().addressPointer()).getPointer(offset);
    return start.capacity(length).limit(length);
  }

  /** Copies any array that has elements, and keeps its order in memory. */
  public static Tensor upload(INDArray array, Device device) {
    INDArray dense = dense(array);
    if (dense.ordering() == 'c' || dense.rank() < 2) {
      return upload(dense, 0, dense.shape(), device);
    }
    int rank = dense.rank();
    long[] reversal = LongStream.range(0, rank).map(dim -> rank - 1 - dim).toArray();
    long[] shape = LongStream.of(reversal).map(dim -> dense.size((int) dim)).toArray();
    return upload(dense, 0, shape, device).permute(reversal);
  }

  /** Copies a stretch of a dense array's memory into a row-major tensor. */
  public static Tensor upload(INDArray dense, long offset, long[] shape, Device device) {
    long length = LongStream.of(shape).reduce(1, Math::multiplyExact);
    Pointer data = pointer(dense, offset, length);
    Frame frame = Frame.own();
    check(
        Capi.anydnn_tensor_from_host(
            data,
            length * Float.BYTES,
            frame.list(shape),
            shape.length,
            Capi.ANYDNN_FLOAT32,
            device.handle,
            frame.results()));
    Reference.reachabilityFence(dense);
    return Scope.own(frame.take(0));
  }

  /** Waits for a tensor, and copies it in row-major order to a stretch of a dense array. */
  public static void download(Tensor tensor, INDArray dense, long offset) {
    read(tensor, pointer(dense, offset, tensor.length()));
    Reference.reachabilityFence(dense);
  }

  /** Waits for a tensor, and copies it to a new array outside any workspace. */
  public static INDArray download(Tensor tensor) {
    INDArray array = Nd4j.createUninitializedDetached(DataType.FLOAT, 'c', tensor.shape());
    download(tensor, array, 0);
    return array;
  }

  /** Waits for a tensor of one element. */
  public static double number(Tensor tensor) {
    try (FloatPointer value = new FloatPointer(1)) {
      read(tensor, value);
      return value.get();
    }
  }

  private static void read(Tensor tensor, FloatPointer target) {
    long bytes = tensor.length() * Float.BYTES;
    check(Capi.anydnn_tensor_read(tensor.handle(), Capi.ANYDNN_FLOAT32, target, bytes));
  }
}
