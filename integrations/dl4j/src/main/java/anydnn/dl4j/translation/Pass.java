package anydnn.dl4j.translation;

import anydnn.dl4j.tensor.Device;
import anydnn.dl4j.tensor.Tensor;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.BiConsumer;
import org.deeplearning4j.nn.api.Layer;

/** The circumstances of one run through a network. */
public final class Pass {
  /** Where layers find their parameters, by Deeplearning4j's names. */
  public interface Store {
    /** Returns null for a parameter that the layer lacks. */
    Tensor get(Layer layer, String name);

    /** Takes the change of a running statistic, which Deeplearning4j treats as its gradient. */
    void propose(Layer layer, String name, Tensor decrease);
  }

  public final int iteration;
  public final int epoch;
  final Device device;
  final boolean training;
  final Map<String, Tensor> inputMasks = new HashMap<>();
  private final Store store;
  private final SplittableRandom keys;

  long batchSize;
  Layer layer; // the one that is running
  Layer previous; // the one that ran before it
  BiConsumer<String, Tensor> observer = (name, activations) -> {};

  /** The seed decides what dropout drops. */
  public Pass(Device device, Store store, boolean training, int iteration, int epoch, long seed) {
    this.device = device;
    this.store = store;
    this.training = training;
    this.iteration = iteration;
    this.epoch = epoch;
    this.keys = new SplittableRandom(seed);
  }

  /** Asks to be shown each input and each vertex's result, with its name. */
  public void observe(BiConsumer<String, Tensor> observer) {
    this.observer = observer;
  }

  Tensor parameter(String name) {
    return store.get(layer, name);
  }

  void propose(String name, Tensor decrease) {
    store.propose(layer, name, decrease);
  }

  long nextKey() {
    return keys.nextLong();
  }
}
