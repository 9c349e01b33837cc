package anydnn.dl4j;

import anydnn.dl4j.tensor.Device;
import java.util.List;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;

/**
 * Moves Deeplearning4j's networks to anydnn's devices.
 *
 * <pre>{@code
 * model = Anydnn.onDevice(model);
 * model.fit(iterator);
 * }</pre>
 *
 * <p>Each {@code onDevice} returns a copy, with the original's parameters, updater state, counts
 * and listeners. If the network has a layer or an option that anydnn lacks, it throws an {@link
 * UnsupportedOperationException} that names it.
 */
public final class Anydnn {
  private Anydnn() {}

  /** Copies a network to the fastest device, or to the one that ANYDNN_DEVICE names. */
  public static DeviceMultiLayerNetwork onDevice(MultiLayerNetwork network) {
    return onDevice(network, null);
  }

  /** Copies a network to a device such as "vulkan:0", "opencl" or "cpu". */
  public static DeviceMultiLayerNetwork onDevice(MultiLayerNetwork network, String device) {
    return new DeviceMultiLayerNetwork(network, Device.open(device));
  }

  /** Copies a graph to the fastest device, or to the one that ANYDNN_DEVICE names. */
  public static DeviceComputationGraph onDevice(ComputationGraph graph) {
    return onDevice(graph, null);
  }

  /** Copies a graph to a device such as "vulkan:0", "opencl" or "cpu". */
  public static DeviceComputationGraph onDevice(ComputationGraph graph, String device) {
    return new DeviceComputationGraph(graph, Device.open(device));
  }

  /** Lists the names of the usable devices. */
  public static List<String> devices() {
    return Device.usable();
  }
}
