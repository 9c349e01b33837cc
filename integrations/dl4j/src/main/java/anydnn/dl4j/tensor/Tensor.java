package anydnn.dl4j.tensor;

import static anydnn.dl4j.tensor.Library.check;

import anydnn.dl4j.capi.Capi;
import java.util.Arrays;
import org.bytedeco.javacpp.Pointer;

/**
 * A handle to a tensor on a device. A new one belongs to the present {@link Scope}. Operations go
 * by their names in the library's table, and take tensors, numbers, booleans, long[] and null.
 */
public final class Tensor implements AutoCloseable {
  private Capi.anydnn_tensor handle;
  private long[] shape;

  private static final class Handle extends Capi.anydnn_tensor {
    Handle(long address) {
      super((Pointer) null);
      this.address = address;
    }
  }

  private Tensor(long address) {
    handle = new Handle(address);
  }

  /** Takes over a handle that the library gave out, which may be null. */
  static Tensor at(long address) {
    return address == 0 ? null : new Tensor(address);
  }

  /** Runs an operation, and returns its first result, if it has one. */
  public static Tensor call(String name, Object... arguments) {
    Frame frame = Frame.own();
    frame.call(name, arguments, 1);
    return Scope.own(frame.take(0));
  }

  /** Runs an operation, and returns its first two results. */
  public static Tensor[] callForPair(String name, Object... arguments) {
    Frame frame = Frame.own();
    frame.call(name, arguments, 2);
    return new Tensor[] {Scope.own(frame.take(0)), Scope.own(frame.take(1))};
  }

  /** Joins tensors along a dimension. */
  public static Tensor cat(int dim, Tensor... parts) {
    Object[] arguments = new Object[parts.length + 1];
    arguments[0] = dim;
    System.arraycopy(parts, 0, arguments, 1, parts.length);
    return call("cat", arguments);
  }

  public static Tensor full(Device device, double value, long... shape) {
    return call("full", shape, value, Capi.ANYDNN_FLOAT32, device);
  }

  /** Runs an operation whose first argument is this tensor. */
  public Tensor apply(String name, Object... others) {
    Object[] arguments = new Object[others.length + 1];
    arguments[0] = this;
    System.arraycopy(others, 0, arguments, 1, others.length);
    return call(name, arguments);
  }

  public Tensor add(Object other) {
    return call("add", this, other);
  }

  public Tensor sub(Object other) {
    return call("sub", this, other);
  }

  public Tensor mul(Object other) {
    return call("mul", this, other);
  }

  public Tensor div(Object other) {
    return call("div", this, other);
  }

  /** Sums over all dimensions. */
  public Tensor sum() {
    return call("sum", this, new long[0], false);
  }

  /** Sums over one dimension, which stays with the size 1. */
  public Tensor sum(int dim) {
    return call("sum", this, new long[] {dim}, true);
  }

  public Tensor reshape(long... sizes) {
    return call("reshape", this, sizes);
  }

  public Tensor permute(long... order) {
    return call("permute", this, order);
  }

  public Tensor slice(int dim, long start, long end) {
    return call("slice", this, dim, start, end, 1);
  }

  public Tensor channelsLast() {
    return call("channels_last", this, Capi.ANYDNN_FLOAT32);
  }

  public Tensor toIndices() {
    return call("cast", this, Capi.ANYDNN_INT32);
  }

  public Tensor toFloats() {
    return call("cast", this, Capi.ANYDNN_FLOAT32);
  }

  /** Returns the same values, cut off from autograd. */
  public Tensor detach() {
    Frame frame = Frame.own();
    check(Capi.anydnn_tensor_detach(handle(), frame.results()));
    return Scope.own(frame.take(0));
  }

  /** Returns these values, with the gradient of another tensor that is close to them. */
  public Tensor withGradientOf(Tensor other) {
    return other.add(sub(other).detach());
  }

  /** Returns a second handle, which belongs to the caller and to no scope. */
  public Tensor retain() {
    Frame frame = Frame.own();
    check(Capi.anydnn_tensor_retain(handle(), frame.results()));
    return frame.take(0);
  }

  /** Tells whether the work that was to make its values has failed. */
  public boolean isLost() {
    int[] contents = new int[1];
    check(Capi.anydnn_tensor_contents(handle(), contents));
    return contents[0] == Capi.ANYDNN_CONTENTS_LOST;
  }

  /** Returns the sizes, which the caller must not change. */
  public long[] shape() {
    if (shape == null) {
      shape = Frame.own().shapeOf(handle());
    }
    return shape;
  }

  public int rank() {
    return shape().length;
  }

  public long size(int dim) {
    return shape()[dim];
  }

  /** Counts the elements. */
  public long length() {
    return Arrays.stream(shape()).reduce(1, Math::multiplyExact);
  }

  public boolean hasShape(long... sizes) {
    return Arrays.equals(shape(), sizes);
  }

  Capi.anydnn_tensor handle() {
    if (handle == null) {
      throw new IllegalStateException("the tensor has been released");
    }
    return handle;
  }

  /** Releases the handle, unless that has been done. */
  @Override
  public void close() {
    if (handle != null) {
      Capi.anydnn_tensor_release(handle);
      handle = null;
    }
  }

  @Override
  public String toString() {
    return Arrays.toString(shape());
  }
}
