package anydnn.dl4j.training;

import anydnn.dl4j.tensor.Autograd;
import anydnn.dl4j.tensor.Device;
import anydnn.dl4j.tensor.Scope;
import anydnn.dl4j.tensor.Tensor;
import anydnn.dl4j.tensor.Transfer;
import anydnn.dl4j.translation.Layout;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32C;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Keeps one of Deeplearning4j's flat vectors and its tensors on the device in step, copying as
 * seldom as it can. ND4J reports no writes, so a checksum finds those of the host.
 */
final class Mirror {
  private static final long CHUNK_ELEMENTS = 1 << 24; // a ByteBuffer holds under 2 GiB

  private static final class Stretch {
    final long offset;
    final Layout layout;
    final boolean isLearned;

    Stretch(long offset, Layout layout, boolean isLearned) {
      this.offset = offset;
      this.layout = layout;
      this.isLearned = isLearned;
    }
  }

  private final INDArray host;
  private final Device device;
  private final List<Stretch> stretches = new ArrayList<>();
  private final Kept tensors = new Kept();

  private long checksum; // of the host's values when they last equalled the device's
  private boolean deviceIsNewer;
  private boolean hostMayBeNewer;

  /** The host's vector may be null if no stretch is added. */
  Mirror(INDArray host, Device device) {
    this.host = host;
    this.device = device;
  }

  /** Returns the stretch's number. */
  int add(long offset, Layout layout, boolean isLearned) {
    stretches.add(new Stretch(offset, layout, isLearned));
    return stretches.size() - 1;
  }

  List<Tensor> tensors() {
    return tensors.all();
  }

  void noteDeviceWrite() {
    deviceIsNewer = true;
    hostMayBeNewer = false;
  }

  void noteHostAccess() {
    hostMayBeNewer = true;
  }

  void updateDevice(boolean viewsAreHeld) {
    boolean isComplete = tensors().size() == stretches.size();
    if (!isComplete || hostMayBeNewer && !deviceIsNewer && checksum() != checksum) {
      tensors.clear();
      stretches.forEach(stretch -> Scope.run(() -> upload(stretch)));
      checksum = checksum();
    }
    hostMayBeNewer &= viewsAreHeld;
  }

  /** Returns false if that overwrote what had been written through a view that was out of date. */
  boolean updateHost() {
    if (!deviceIsNewer) {
      return true;
    }
    final boolean wasUntouched = checksum() == checksum;
    for (int i = 0; i < stretches.size(); i++) {
      Stretch stretch = stretches.get(i);
      Tensor tensor = tensors().get(i);
      Scope.run(() -> stretch.layout.download(tensor, host, stretch.offset));
    }
    checksum = checksum();
    deviceIsNewer = false;
    return wasUntouched;
  }

  /** Frees the device's copy, and whatever only it holds. */
  void release() {
    tensors.clear();
    deviceIsNewer = false;
  }

  private void upload(Stretch stretch) {
    Tensor tensor = stretch.layout.upload(host, stretch.offset, device).detach();
    if (stretch.isLearned) {
      Autograd.follow(tensor);
    }
    tensors.add(tensor);
  }

  private long checksum() {
    CRC32C sum = new CRC32C();
    long length = stretches.isEmpty() ? 0 : host.length();
    for (long start = 0; start < length; start += CHUNK_ELEMENTS) {
      long count = Math.min(CHUNK_ELEMENTS, length - start);
      sum.update(Transfer.pointer(host, start, count).asByteBuffer());
    }
    return sum.getValue();
  }
}
