package anydnn.dl4j;

import anydnn.dl4j.tensor.Device;
import anydnn.dl4j.training.Engine;
import anydnn.dl4j.training.Host;
import anydnn.dl4j.translation.Program;
import anydnn.dl4j.translation.Translator;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.FwdPassType;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.Updater;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.api.ConvexOptimizer;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.deeplearning4j.optimize.solvers.accumulation.GradientsAccumulator;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;

/**
 * A MultiLayerNetwork whose fit, output and evaluation run on a device. Its other methods run on
 * ND4J as ever, with current parameters. {@link Anydnn#onDevice} makes one.
 */
public final class DeviceMultiLayerNetwork extends MultiLayerNetwork {
  private static final long serialVersionUID = 1L;

  private final transient Engine engine; // null while the network is being built

  // From setLayerMaskArrays, for the next pass.
  private transient INDArray presetFeaturesMask;
  private transient INDArray presetLabelsMask;

  DeviceMultiLayerNetwork(MultiLayerNetwork original, Device device) {
    super(original.getLayerWiseConfigurations().clone());
    original.init();
    Layer[] originalLayers = original.getLayers();
    Translator.translate(original.getLayerWiseConfigurations(), originalLayers);
    if (original.getOptimizer().getGradientsAccumulator() != null) {
      throw Networks.refusal("a GradientsAccumulator");
    }
    init(original.params(), true);
    Networks.copyParameters(originalLayers, layers);
    Networks.copyState(original.getUpdater(false), this::getUpdater);
    setIterationCount(original.getIterationCount());
    setEpochCount(original.getEpochCount());
    synchronizeIterEpochCounts();
    setListeners(original.getListeners());
    engine = new Engine(new Inside(), device);
  }

  /** Returns the name of its device, such as "vulkan:0". */
  public String device() {
    return engine.device().name();
  }

  // What runs on the device.

  @Override
  public void fit(DataSetIterator iterator) {
    engine.fit(new MultiDataSetIteratorAdapter(iterator));
  }

  @Override
  public void fit(INDArray features, INDArray labels, INDArray featuresMask, INDArray labelsMask) {
    engine.fit(batch(features, labels, featuresMask, labelsMask));
  }

  @Override
  protected INDArray outputOfLayerDetached(
      boolean train,
      FwdPassType type,
      int layer,
      INDArray input,
      INDArray featuresMask,
      INDArray labelsMask,
      MemoryWorkspace workspace) {
    if (type == FwdPassType.STANDARD && layer == layers.length - 1) {
      return engine.output(batch(input, null, featuresMask, labelsMask), train)[0];
    }
    return onHost(
        () ->
            super.outputOfLayerDetached(
                train, type, layer, input, featuresMask, labelsMask, workspace));
  }

  @Override
  public void setLayerMaskArrays(INDArray featuresMask, INDArray labelsMask) {
    super.setLayerMaskArrays(featuresMask, labelsMask);
    presetFeaturesMask = featuresMask == null ? presetFeaturesMask : featuresMask;
    presetLabelsMask = labelsMask == null ? presetLabelsMask : labelsMask;
  }

  @Override
  public void clearLayerMaskArrays() {
    super.clearLayerMaskArrays();
    forgetMasks();
  }

  @Override
  public double score() {
    engine.residence().fetchScore();
    return super.score();
  }

  @Override
  public void setScore(double score) {
    engine.residence().fetchScore();
    super.setScore(score);
  }

  @Override
  public Gradient gradient() {
    return Networks.fetched(super.gradient());
  }

  /** Returns a copy on the same device. Like Deeplearning4j's, it has no listeners. */
  @Override
  public DeviceMultiLayerNetwork clone() {
    return new DeviceMultiLayerNetwork(super.clone(), engine.device());
  }

  @Override
  public void close() {
    engine.residence().close();
    super.close();
  }

  @Override
  public void setLayers(Layer[] layers) {
    throw Networks.refusal("setLayers");
  }

  @Override
  public void setGradientsAccumulator(GradientsAccumulator accumulator) {
    throw Networks.refusal("a GradientsAccumulator");
  }

  // What leads to the host's parameters or updater state.

  @Override
  public INDArray params() {
    return lend(super::params);
  }

  @Override
  public INDArray params(boolean backwardOnly) {
    return params();
  }

  @Override
  public INDArray getParam(String name) {
    return lend(() -> super.getParam(name));
  }

  @Override
  public Map<String, INDArray> paramTable() {
    return paramTable(false);
  }

  @Override
  public Map<String, INDArray> paramTable(boolean backpropOnly) {
    return lend(() -> super.paramTable(backpropOnly));
  }

  @Override
  public Layer[] getLayers() {
    return lend(super::getLayers);
  }

  @Override
  public Layer getLayer(int index) {
    return lend(() -> super.getLayer(index));
  }

  @Override
  public Layer getLayer(String name) {
    return lend(() -> super.getLayer(name));
  }

  @Override
  public Layer getOutputLayer() {
    return lend(super::getOutputLayer);
  }

  @Override
  public Updater getUpdater() {
    return getUpdater(true);
  }

  @Override
  public Updater getUpdater(boolean create) {
    return lend(() -> super.getUpdater(create));
  }

  @Override
  public INDArray updaterState() {
    return lend(super::updaterState);
  }

  @Override
  public ConvexOptimizer getOptimizer() {
    return lend(super::getOptimizer);
  }

  @Override
  public synchronized void setUpdater(Updater updater) {
    lend(() -> updater); // its maker holds its state
    super.setUpdater(updater);
  }

  // What uses them on the host.

  @Override
  public synchronized void setParams(INDArray parameters) {
    visit();
    super.setParams(parameters);
  }

  @Override
  public synchronized void setParam(String name, INDArray values) {
    visit();
    super.setParam(name, values);
  }

  @Override
  public synchronized void setParamTable(Map<String, INDArray> table) {
    visit();
    super.setParamTable(table);
  }

  @Override
  public double calcRegularizationScore(boolean backpropOnly) {
    visit();
    return super.calcRegularizationScore(backpropOnly);
  }

  @Override
  public List<INDArray> rnnActivateUsingStoredState(INDArray input, boolean train, boolean store) {
    return onHost(() -> super.rnnActivateUsingStoredState(input, train, store));
  }

  @Override
  protected INDArray activationFromPrevLayer(
      int layer, INDArray input, boolean train, LayerWorkspaceMgr workspaces) {
    return onHost(() -> super.activationFromPrevLayer(layer, input, train, workspaces));
  }

  @Override
  protected List<INDArray> ffToLayerActivationsDetached(
      boolean train,
      FwdPassType type,
      boolean store,
      int layer,
      INDArray input,
      INDArray featuresMask,
      INDArray labelsMask,
      boolean clearInputs) {
    return onHost(
        () ->
            super.ffToLayerActivationsDetached(
                train, type, store, layer, input, featuresMask, labelsMask, clearInputs));
  }

  @Override
  protected List<INDArray> ffToLayerActivationsInWs(
      int layer,
      FwdPassType type,
      boolean store,
      INDArray input,
      INDArray featuresMask,
      INDArray labelsMask) {
    return onHost(
        () -> super.ffToLayerActivationsInWs(layer, type, store, input, featuresMask, labelsMask));
  }

  @Override
  protected Pair<Gradient, INDArray> calcBackpropGradients(
      INDArray epsilon, boolean withOutputLayer, boolean truncated, boolean returnInputGradient) {
    return onHost(
        () ->
            super.calcBackpropGradients(epsilon, withOutputLayer, truncated, returnInputGradient));
  }

  private void visit() {
    if (engine != null) {
      engine.residence().visit();
    }
  }

  private <T> T lend(Supplier<T> method) {
    return engine == null ? method.get() : engine.residence().lend(method);
  }

  private synchronized <T> T onHost(Supplier<T> pass) {
    visit();
    try {
      return pass.get();
    } finally {
      forgetMasks();
    }
  }

  private synchronized MultiDataSet batch(
      INDArray features, INDArray labels, INDArray featuresMask, INDArray labelsMask) {
    MultiDataSet batch =
        Networks.batch(
            new INDArray[] {features},
            new INDArray[] {labels},
            new INDArray[] {featuresMask == null ? presetFeaturesMask : featuresMask},
            new INDArray[] {labelsMask == null ? presetLabelsMask : labelsMask});
    clearLayerMaskArrays();
    return batch;
  }

  private void forgetMasks() {
    presetFeaturesMask = null;
    presetLabelsMask = null;
  }

  /** Java's serialisation stores a plain network. */
  private Object writeReplace() {
    return super.clone();
  }

  private final class Inside implements Host {
    @Override
    public Model model() {
      return DeviceMultiLayerNetwork.this;
    }

    @Override
    public Program translate() {
      return Translator.translate(layerWiseConfigurations, layers);
    }

    @Override
    public INDArray flatParameters() {
      return flattenedParams;
    }

    @Override
    public Updater updater() {
      return DeviceMultiLayerNetwork.super.getUpdater(true);
    }

    @Override
    public Collection<TrainingListener> listeners() {
      return trainingListeners;
    }

    @Override
    public String prefixOf(Layer layer) {
      return String.valueOf(layer.getIndex());
    }

    @Override
    public void showBatch(MultiDataSet batch) {
      input = batch.getFeatures(0);
      labels = batch.getLabels(0);
    }

    @Override
    public void showActivations(TrainingListener listener, Map<String, INDArray> activations) {
      listener.onForwardPass(model(), new ArrayList<>(activations.values()));
    }

    @Override
    public void showGradient(Gradient latest) {
      gradient = latest;
    }

    @Override
    public void showScore(double latest) {
      score = latest;
    }

    @Override
    public void showWait(long milliseconds) {
      setLastEtlTime(milliseconds);
    }

    @Override
    public void countIteration() {
      BaseOptimizer.incrementIterationCount(model(), 1);
      synchronizeIterEpochCounts();
    }

    @Override
    public void countEpoch() {
      incrementEpochCount();
    }
  }
}
