package anydnn.dl4j.translation;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.nd4j.linalg.api.buffer.DataType;

/**
 * Accounts for every field of a configuration object. A field is either listed as free here, or
 * limited to listed values, or must be unset. One that a later release adds is thus never ignored.
 */
final class Options {
  /**
   * By declaring class: fields that are honoured, or that cannot affect a built network's results.
   */
  private static final Map<String, Set<String>> FREE =
      Map.ofEntries(
          free(
              "MultiLayerConfiguration",
              "confs inputPreProcessors iterationCount epochCount tbpttFwdLength tbpttBackLength",
              "validateOutputLayerConfig trainingWorkspaceMode inferenceWorkspaceMode cacheMode"),
          free(
              "ComputationGraphConfiguration",
              "vertices vertexInputs networkInputs networkOutputs defaultConfiguration",
              "iterationCount epochCount topologicalOrder topologicalOrderStr tbpttFwdLength",
              "tbpttBackLength validateOutputLayerConfig trainingWorkspaceMode",
              "inferenceWorkspaceMode cacheMode"),
          free(
              "NeuralNetConfiguration",
              "layer seed variables iterationCount epochCount maxNumLineSearchIterations cacheMode",
              "dataType"),
          // Layers.
          free("Layer", "layerName iDropout"),
          free(
              "BaseLayer",
              "activationFn regularization regularizationBias iUpdater biasUpdater",
              "gradientNormalization gradientNormalizationThreshold weightInitFn biasInit"
                  + " gainInit"),
          free("FeedForwardLayer", "nIn nOut timeDistributedFormat"),
          free("DenseLayer", "hasBias"),
          free("BaseOutputLayer", "lossFn hasBias"),
          free("LossLayer", "lossFn"),
          free("ActivationLayer", "activationFn"),
          free("EmbeddingLayer", "hasBias"),
          free("EmbeddingSequenceLayer", "hasBias inputLength inferInputLength"),
          free(
              "ConvolutionLayer",
              "hasBias kernelSize stride padding dilation defaultValueOverriden cudnnAllowFallback",
              "cudnnAlgoMode cudnnFwdAlgo cudnnBwdFilterAlgo cudnnBwdDataAlgo"),
          free(
              "SubsamplingLayer",
              "kernelSize stride padding dilation avgPoolIncludePadInDivisor pnorm eps",
              "defaultValueOverridden cudnnAllowFallback"),
          free("GlobalPoolingLayer", "poolingType poolingDimensions pnorm collapseDimensions"),
          free("ZeroPaddingLayer", "padding"),
          free(
              "BatchNormalization",
              "decay eps useLogStd gamma beta isMinibatch cudnnAllowFallback"),
          free("BaseRecurrentLayer", "weightInitFnRecurrent"),
          free("AbstractLSTM", "gateActivationFn forgetGateBiasInit helperAllowFallback"),
          free("LSTM", "gateActivationFn forgetGateBiasInit"),
          // Vertices and preprocessors.
          free("LayerVertex", "layerConf preProcessor outputVertex"),
          free("MergeVertex", "mergeAxis modified"),
          free("ElementWiseVertex", "op"),
          free("ScaleVertex", "scaleFactor"),
          free("ShiftVertex", "shiftFactor"),
          free("SubsetVertex", "from to"),
          free("PreprocessorVertex", "preProcessor"),
          free("LastTimeStepVertex", "maskArrayInputName"),
          free("CnnToFeedForwardPreProcessor", "inputHeight inputWidth numChannels"),
          free("FeedForwardToCnnPreProcessor", "inputHeight inputWidth numChannels shape"),
          // Dropout, activations and losses.
          free("Dropout", "p pSchedule helperAllowFallback initializedHelper helperCountFail"),
          free("SpatialDropout", "p pSchedule"),
          free("ActivationLReLU", "alpha"),
          free("ActivationThresholdedReLU", "theta"),
          free("LossMCXENT", "weights softmaxClipEps"),
          free("LossBinaryXENT", "weights clipEps"),
          free("LossL1", "weights"),
          free("LossL2", "weights"),
          free("LossMSLE", "weights"),
          free("LossMAPE", "weights"),
          // Regularisation and updaters.
          free("L1Regularization", "l1"),
          free("L2Regularization", "l2"),
          free("WeightDecay", "coeff applyLR"),
          free("Sgd", "learningRate learningRateSchedule"),
          free("Nesterovs", "learningRate learningRateSchedule momentum momentumISchedule"),
          free("AdaGrad", "learningRate learningRateSchedule epsilon"),
          free("RmsProp", "learningRate learningRateSchedule rmsDecay epsilon"),
          free("AdaDelta", "rho epsilon"),
          free("Adam", "learningRate learningRateSchedule beta1 beta2 epsilon"),
          free("AMSGrad", "learningRate learningRateSchedule beta1 beta2 epsilon"),
          free("AdaMax", "learningRate learningRateSchedule beta1 beta2 epsilon"),
          free("Nadam", "learningRate learningRateSchedule beta1 beta2 epsilon"));

  /** By name, in any class: the values that are honoured. */
  private static final Map<String, List<?>> LIMITED =
      Map.ofEntries(
          only("dataType", DataType.FLOAT),
          only("backpropType", BackpropType.Standard, null),
          only("optimizationAlgo", OptimizationAlgorithm.STOCHASTIC_GRADIENT_DESCENT),
          only("miniBatch", true),
          only("minimize", true),
          only(
              "convolutionMode",
              ConvolutionMode.Truncate,
              ConvolutionMode.Strict,
              ConvolutionMode.Same),
          only("poolingType", PoolingType.MAX, PoolingType.AVG),
          only("cnn2dDataFormat", CNN2DFormat.NCHW),
          only("cnn2DFormat", CNN2DFormat.NCHW),
          only("dataFormat", CNN2DFormat.NCHW),
          only("format", CNN2DFormat.NCHW),
          only("rnnDataFormat", RNNFormat.NCW, null),
          only("outputFormat", RNNFormat.NCW),
          only("alpha", 1.0)); // ND4J's gradient of ELU ignores any other

  private static final ClassValue<List<Field>> CHECKED =
      new ClassValue<>() {
        @Override
        protected List<Field> computeValue(Class<?> type) {
          return fieldsToCheck(type);
        }
      };

  private Options() {}

  /** Refuses an object with a field at a value that would not be honoured. */
  static void check(Object configuration) {
    for (Field field : CHECKED.get(configuration.getClass())) {
      Object value = read(field, configuration);
      List<?> allowed = LIMITED.get(field.getName());
      if (allowed == null ? !isUnset(value) : !allowed.contains(value)) {
        String owner = configuration.getClass().getSimpleName();
        throw unsupported(owner + "." + field.getName() + " = " + value);
      }
    }
  }

  static UnsupportedOperationException unsupported(String what) {
    return new UnsupportedOperationException(what + " is not supported");
  }

  private static List<Field> fieldsToCheck(Class<?> type) {
    List<Field> fields = new ArrayList<>();
    for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
      Set<String> free = FREE.getOrDefault(owner.getSimpleName(), Set.of());
      for (Field field : owner.getDeclaredFields()) {
        boolean isSaved = (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0;
        if (isSaved && !free.contains(field.getName())) {
          field.setAccessible(true);
          fields.add(field);
        }
      }
    }
    return fields;
  }

  private static Object read(Field field, Object configuration) {
    try {
      return field.get(configuration);
    } catch (IllegalAccessException error) {
      throw new IllegalStateException(error);
    }
  }

  private static boolean isUnset(Object value) {
    return value == null
        || Boolean.FALSE.equals(value)
        || value instanceof Collection && ((Collection<?>) value).isEmpty();
  }

  private static Map.Entry<String, Set<String>> free(String type, String... names) {
    return Map.entry(type, Set.of(String.join(" ", names).split(" ")));
  }

  private static Map.Entry<String, List<?>> only(String name, Object... values) {
    return Map.entry(name, Arrays.asList(values));
  }
}
