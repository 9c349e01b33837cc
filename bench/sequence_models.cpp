#include "anydnn/nn.h"
#include "bench/models.h"

namespace anydnn::bench {
namespace {

class TransformerBlock : public nn::Layer {
 public:
  TransformerBlock(int64_t width, int64_t heads)
      : heads_(heads),
        norm1_(add_module("norm1", nn::LayerNorm(width))),
        norm2_(add_module("norm2", nn::LayerNorm(width))),
        qkv_(add_module("qkv", nn::Linear(width, 3 * width))),
        out_(add_module("out", nn::Linear(width, width))),
        up_(add_module("up", nn::Linear(width, 4 * width))),
        down_(add_module("down", nn::Linear(4 * width, width))) {}

  Tensor forward(const Tensor& x) override {
    const Tensor by_head = reshape(qkv_(norm1_(x)), {x.size(0), x.size(1), 3, heads_, -1});
    const std::vector<Tensor> qkv = unbind(permute(by_head, {2, 0, 3, 1, 4}));
    const Tensor mixed = attention(qkv[0], qkv[1], qkv[2], {.causal = true});
    const Tensor attended = x + out_(flatten(transpose(mixed, 1, 2), 2));
    return attended + down_(gelu_tanh(up_(norm2_(attended))));
  }

 private:
  int64_t heads_;
  nn::Layer &norm1_, &norm2_, &qkv_, &out_, &up_, &down_;
};

class Gpt : public nn::Layer {
 public:
  explicit Gpt(const GptSizes& sizes)
      : tokens_(add_module("tokens", nn::Embedding(sizes.vocabulary, sizes.width))),
        places_(add_module("places", nn::Embedding(sizes.context, sizes.width))),
        blocks_(add_module("blocks", nn::Sequential())),
        norm_(add_module("norm", nn::LayerNorm(sizes.width))),
        head_(add_module("head", nn::Linear(sizes.width, sizes.vocabulary, {.bias = false}))) {
    for (int i = 0; i < sizes.depth; ++i)
      blocks_.append(TransformerBlock(sizes.width, sizes.heads));
  }

  Tensor forward(const Tensor& ids) override {
    const Tensor x = tokens_(ids) + slice(places_.weight, 0, 0, ids.size(1));
    return flatten(head_(norm_(blocks_(x))), 0, 1);
  }

 private:
  nn::Embedding &tokens_, &places_;
  nn::Sequential& blocks_;
  nn::Layer &norm_, &head_;
};

class LstmLanguageModel : public nn::Layer {
 public:
  LstmLanguageModel(int64_t vocabulary, int64_t width)
      : embed_(add_module("embed", nn::Embedding(vocabulary, width))),
        head_(add_module("head", nn::Linear(width, vocabulary))),
        lstm_(add_module("lstm", nn::LSTM(width, width, {.layers = 2, .dropout = 0.5}))) {}

  Tensor forward(const Tensor& ids) override {
    return flatten(head_(lstm_(embed_(ids)).output), 0, 1);
  }

 private:
  nn::Layer &embed_, &head_;
  nn::LSTM& lstm_;
};

class CustomCell : public nn::Layer {
 public:
  CustomCell(int64_t width, int64_t classes)
      : gates_(add_module("gates", nn::Linear(2 * width, 4 * width))),
        norm_(add_module("norm", nn::LayerNorm(4 * width))),
        head_(add_module("head", nn::Linear(width, classes))) {}

  Tensor forward(const Tensor& steps) override {
    enum Gate { kInput, kForget, kCandidate, kOutput };
    Tensor hidden = zeros_like(select(steps, 0, 0));
    Tensor cell = hidden;
    for (const Tensor& x : unbind(steps)) {
      const std::vector<Tensor> gates = chunk(norm_(gates_(cat({x, hidden}, 1))), 4, 1);
      cell = sigmoid(gates[kForget]) * cell + sigmoid(gates[kInput]) * tanh(gates[kCandidate]);
      hidden = sigmoid(gates[kOutput]) * tanh(cell);
    }
    return head_(hidden);
  }

 private:
  nn::Layer &gates_, &norm_, &head_;
};

}  // namespace

Model gpt(const GptSizes& sizes) { return std::make_unique<Gpt>(sizes); }

Model lstm_language_model(int64_t vocabulary, int64_t width) {
  return std::make_unique<LstmLanguageModel>(vocabulary, width);
}

Model custom_cell(int64_t width, int64_t classes) {
  return std::make_unique<CustomCell>(width, classes);
}

}  // namespace anydnn::bench
