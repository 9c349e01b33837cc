package anydnn.dl4j.tensor;

import static anydnn.dl4j.tensor.Library.check;

import anydnn.dl4j.capi.Capi;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/**
 * A thread's native memory for arguments and results. Java writes and reads it directly, so that an
 * operation crosses into native code once.
 */
final class Frame {
  private static final ThreadLocal<Frame> OWN = ThreadLocal.withInitial(Frame::new);
  private static final Map<String, Capi.anydnn_op> OPERATIONS = new ConcurrentHashMap<>();

  private static final int VALUE_BYTES = Loader.sizeof(Capi.anydnn_value.class);
  private static final int KIND = Loader.offsetof(Capi.anydnn_value.class, "kind");
  private static final int INTEGER = Loader.offsetof(Capi.anydnn_value.class, "integer");
  private static final int REAL = Loader.offsetof(Capi.anydnn_value.class, "real");
  private static final int POINTER = Loader.offsetof(Capi.anydnn_value.class, "pointer");
  private static final int RANK = Loader.offsetof(Capi.anydnn_tensor_info.class, "rank");
  private static final int SHAPE = Loader.offsetof(Capi.anydnn_tensor_info.class, "shape");
  private static final int MOST_RESULTS = 2;

  private final ByteBuffer results = allocate(MOST_RESULTS * Long.BYTES);
  private final PointerPointer<?> resultsPointer = new PointerPointer<>(new BytePointer(results));
  private final ByteBuffer info = allocate(Loader.sizeof(Capi.anydnn_tensor_info.class));
  private final Capi.anydnn_tensor_info infoPointer =
      new Capi.anydnn_tensor_info(new BytePointer(info));

  private ByteBuffer list = allocate(0);
  private LongPointer listPointer;

  // The arguments, and after them the lists that they point at.
  private ByteBuffer values = allocate(0);
  private Capi.anydnn_value valuesPointer;

  static Frame own() {
    return OWN.get();
  }

  private static ByteBuffer allocate(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  private static Capi.anydnn_op find(String name) {
    Capi.anydnn_op operation = new Capi.anydnn_op();
    check(Capi.anydnn_op_find(name, operation));
    return operation;
  }

  /** Runs an operation. The caller must take each of the first {@code count} results. */
  void call(String name, Object[] arguments, int count) {
    write(arguments);
    Capi.anydnn_op operation = OPERATIONS.computeIfAbsent(name, Frame::find);
    check(
        Capi.anydnn_call(operation, valuesPointer, arguments.length, resultsPointer, count, null));
  }

  /** Returns the place for a native function to store the handle that it gives out. */
  PointerPointer<?> results() {
    return resultsPointer;
  }

  /** Returns a native copy of sizes or handles, which lasts until the next. */
  LongPointer list(long[] numbers) {
    if (list.capacity() <= numbers.length * Long.BYTES) {
      list = allocate((numbers.length + 1) * Long.BYTES);
      listPointer = new LongPointer(list.asLongBuffer());
    }
    list.asLongBuffer().put(numbers);
    return listPointer;
  }

  /** Reads back a number of that copy. */
  long listed(int position) {
    return list.getLong(position * Long.BYTES);
  }

  Tensor take(int result) {
    return Tensor.at(results.getLong(result * Long.BYTES));
  }

  long[] shapeOf(Capi.anydnn_tensor tensor) {
    check(Capi.anydnn_tensor_describe(tensor, infoPointer));
    long[] shape = new long[info.getInt(RANK)];
    for (int i = 0; i < shape.length; i++) {
      shape[i] = info.getLong(SHAPE + i * Long.BYTES);
    }
    return shape;
  }

  private void write(Object[] arguments) {
    int lists = arguments.length * VALUE_BYTES;
    int most = lists + arguments.length * Capi.ANYDNN_MAX_RANK * Long.BYTES;
    if (values.capacity() < most) {
      values = allocate(most);
      valuesPointer = new Capi.anydnn_value(new BytePointer(values));
    }
    for (int i = 0; i < arguments.length; i++) {
      Object argument = arguments[i];
      int at = i * VALUE_BYTES;
      if (argument == null) {
        put(at, Capi.ANYDNN_VALUE_NONE, 0, 0);
      } else if (argument instanceof Tensor) {
        put(at, Capi.ANYDNN_VALUE_TENSOR, 0, ((Tensor) argument).handle().address());
      } else if (argument instanceof Double) {
        put(at, Capi.ANYDNN_VALUE_REAL, 0, 0);
        values.putDouble(at + REAL, (Double) argument);
      } else if (argument instanceof Integer || argument instanceof Long) {
        put(at, Capi.ANYDNN_VALUE_INT, ((Number) argument).longValue(), 0);
      } else if (argument instanceof Boolean) {
        put(at, Capi.ANYDNN_VALUE_BOOL, (Boolean) argument ? 1 : 0, 0);
      } else if (argument instanceof Device) {
        Pointer device = ((Device) argument).handle;
        put(at, Capi.ANYDNN_VALUE_DEVICE, 0, device.address());
      } else {
        long[] numbers = (long[]) argument;
        put(at, Capi.ANYDNN_VALUE_INTS, numbers.length, valuesPointer.address() + lists);
        for (long element : numbers) {
          values.putLong(lists, element);
          lists += Long.BYTES;
        }
      }
    }
  }

  private void put(int at, int kind, long integer, long pointer) {
    values.putInt(at + KIND, kind).putLong(at + INTEGER, integer).putLong(at + POINTER, pointer);
  }
}
