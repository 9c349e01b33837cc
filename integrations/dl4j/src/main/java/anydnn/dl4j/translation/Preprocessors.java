package anydnn.dl4j.translation;

import static anydnn.dl4j.translation.Signal.require;

import anydnn.dl4j.tensor.Tensor;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.CnnToFeedForwardPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.FeedForwardToCnnPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.FeedForwardToRnnPreProcessor;
import org.deeplearning4j.nn.conf.preprocessor.RnnToFeedForwardPreProcessor;

/** The reshaping that Deeplearning4j puts between layers of different kinds. */
final class Preprocessors {
  private static final Table<InputPreProcessor, Step> TABLE =
      new Table<InputPreProcessor, Step>("preprocessor")
          .row(CnnToFeedForwardPreProcessor.class, Preprocessors::flatten)
          .row(FeedForwardToCnnPreProcessor.class, Preprocessors::unflatten)
          .row(RnnToFeedForwardPreProcessor.class, unused -> Preprocessors::toRows)
          .row(FeedForwardToRnnPreProcessor.class, unused -> Preprocessors::toSequences);

  private Preprocessors() {}

  static Step of(InputPreProcessor preprocessor) {
    return preprocessor == null ? Step.NONE : TABLE.translate(preprocessor);
  }

  private static Step flatten(CnnToFeedForwardPreProcessor from) {
    long channels = from.getNumChannels();
    long height = from.getInputHeight();
    long width = from.getInputWidth();
    return (pass, x) -> {
      long batch = x.values.size(0);
      require(
          x.values.rank() == 2
              || channels == 0
              || x.values.hasShape(batch, channels, height, width),
          "expected images of shape [batch, %d, %d, %d], got %s",
          channels,
          height,
          width,
          x.values);
      return x.rearranged(x.values.reshape(batch, -1), x.mask);
    };
  }

  private static Step unflatten(FeedForwardToCnnPreProcessor to) {
    long channels = to.getNumChannels();
    long height = to.getInputHeight();
    long width = to.getInputWidth();
    return (pass, x) ->
        x.values.rank() == 4
            ? x
            : x.with(x.expect(2, channels * height * width).reshape(-1, channels, height, width));
  }

  private static Signal toRows(Pass pass, Signal x) {
    if (x.values.rank() == 2) {
      return x;
    }
    Tensor mask = x.mask == null ? null : Sequences.toRows(x.stepMask());
    return x.rearranged(Sequences.toRows(x.values), mask);
  }

  private static Signal toSequences(Pass pass, Signal x) {
    Tensor mask = x.mask == null ? null : x.mask.reshape(-1, pass.batchSize).permute(1, 0);
    return x.rearranged(Sequences.fromRows(x.values, pass.batchSize), mask);
  }
}
