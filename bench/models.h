// The networks of the workload rows.
#pragma once

#include <memory>

#include "anydnn/module.h"

namespace anydnn::bench {

using Model = std::unique_ptr<nn::Layer>;

// As torchvision defines, names and initialises them. `momentum` is that of batch normalisation.
Model resnet50(double momentum = 0.1);
Model mobilenet_v2(double momentum = 0.1);

struct GptSizes {
  int64_t vocabulary, context, width, heads, depth;
};
/// Token numbers [batch, length] to logits [batch * length, vocabulary].
Model gpt(const GptSizes& sizes);
/// Token numbers [length, batch] to logits [length * batch, vocabulary].
Model lstm_language_model(int64_t vocabulary, int64_t width);
/// A layer-normalised LSTM cell written in plain operations: [length, batch, width] to logits.
Model custom_cell(int64_t width, int64_t classes);

}  // namespace anydnn::bench
