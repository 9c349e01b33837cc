#include <cmath>

#include "anydnn/nn.h"
#include "bench/models.h"

namespace anydnn::bench {
namespace {

constexpr int64_t kClasses = 1000;

void draw_normal(const Tensor& weight, double deviation) {
  copy_(weight.detach(), randn(weight.shape(), weight.dtype(), weight.device()) * deviation);
}

/// Without a bias, padded to keep the size, and with He's initialisation for the fan-out.
nn::Conv2d make_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1,
                     int64_t groups = 1) {
  nn::Conv2d layer(in, out, kernel,
                   {.stride = {stride}, .padding = {kernel / 2}, .groups = groups, .bias = false});
  draw_normal(layer.weight, std::sqrt(2.0 / (out * kernel * kernel)));
  return layer;
}

Tensor pooled(const Tensor& x) { return flatten(adaptive_avg_pool(x, {1}), 1); }

/// A module whose parts are mostly a convolution "convN" followed by a normalisation "bnN".
class NumberedConvs : public nn::Layer {
 protected:
  using Stage = std::function<Tensor(const Tensor&)>;

  Stage add_stage(const std::string& number, nn::Conv2d layer, const nn::BatchNormOptions& norm) {
    nn::Conv2d& added = add_module("conv" + number, std::move(layer));
    nn::Layer& normalize = add_module("bn" + number, nn::BatchNorm(added.weight.size(0), norm));
    return [&added, &normalize](const Tensor& x) { return normalize(added(x)); };
  }
};

class Bottleneck : public NumberedConvs {
 public:
  Bottleneck(int64_t in, int64_t width, int64_t stride, const nn::BatchNormOptions& norm)
      : narrow_(add_stage("1", make_conv(in, width, 1), norm)),
        mix_(add_stage("2", make_conv(width, width, 3, stride), norm)),
        widen_(add_stage("3", make_conv(width, 4 * width, 1), norm)),
        shortcut_(add_module("downsample", nn::Sequential())) {
    if (stride == 1 && in == 4 * width) return;
    shortcut_.append(make_conv(in, 4 * width, 1, stride));
    shortcut_.append(nn::BatchNorm(4 * width, norm));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor change = widen_(relu(mix_(relu(narrow_(x)))));
    return relu(change + shortcut_(x));
  }

 private:
  Stage narrow_, mix_, widen_;
  nn::Sequential& shortcut_;
};

class ResNet50 : public NumberedConvs {
 public:
  explicit ResNet50(const nn::BatchNormOptions& norm)
      : stem_(add_stage("1", make_conv(3, 64, 7, 2), norm)) {
    int64_t channels = 64;
    for (int depth : {3, 4, 6, 3}) {
      const int64_t width = 64 << groups_.size();
      nn::Sequential group;
      for (int block = 0; block < depth; ++block) {
        group.append(Bottleneck(channels, width, block == 0 && !groups_.empty() ? 2 : 1, norm));
        channels = 4 * width;
      }
      const std::string name = "layer" + std::to_string(groups_.size() + 1);
      groups_.push_back(&add_module(name, std::move(group)));
    }
    head_ = &add_module("fc", nn::Linear(channels, kClasses));
  }

  Tensor forward(const Tensor& images) override {
    Tensor x = max_pool(relu(stem_(images)), {.kernel = {3}, .stride = {2}, .padding = {1}});
    for (nn::Layer* group : groups_) x = group->forward(x);
    return head_->forward(pooled(x));
  }

 private:
  Stage stem_;
  std::vector<nn::Layer*> groups_;
  nn::Layer* head_;
};

nn::Sequential with_norm_and_relu6(nn::Conv2d layer, const nn::BatchNormOptions& norm) {
  const int64_t channels = layer.weight.size(0);
  return nn::Sequential(std::move(layer), nn::BatchNorm(channels, norm), relu6);
}

class InvertedResidual : public nn::Layer {
 public:
  InvertedResidual(int64_t in, int64_t out, int64_t stride, int64_t expansion,
                   const nn::BatchNormOptions& norm)
      : body_(add_module("conv", nn::Sequential())), adds_input_(stride == 1 && in == out) {
    const int64_t hidden = in * expansion;
    if (expansion != 1) body_.append(with_norm_and_relu6(make_conv(in, hidden, 1), norm));
    body_.append(with_norm_and_relu6(make_conv(hidden, hidden, 3, stride, hidden), norm));
    body_.append(make_conv(hidden, out, 1));
    body_.append(nn::BatchNorm(out, norm));
  }

  Tensor forward(const Tensor& x) override { return adds_input_ ? x + body_(x) : body_(x); }

 private:
  nn::Sequential& body_;
  bool adds_input_;
};

class MobileNetV2 : public nn::Layer {
 public:
  explicit MobileNetV2(const nn::BatchNormOptions& norm)
      : features_(add_module("features", nn::Sequential())),
        classifier_(add_module("classifier", nn::Sequential(nn::Dropout(0.2)))) {
    struct Group {
      int64_t expansion, channels, blocks, stride;
    };
    constexpr Group kGroups[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                                 {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    int64_t channels = 32;
    features_.append(with_norm_and_relu6(make_conv(3, channels, 3, 2), norm));
    for (const Group& group : kGroups) {
      for (int block = 0; block < group.blocks; ++block) {
        const int64_t stride = block == 0 ? group.stride : 1;
        features_.append(InvertedResidual(channels, group.channels, stride, group.expansion, norm));
        channels = group.channels;
      }
    }
    features_.append(with_norm_and_relu6(make_conv(channels, 1280, 1), norm));
    const nn::Linear& head = classifier_.append(nn::Linear(1280, kClasses));
    draw_normal(head.weight, 0.01);
    fill_(head.bias.detach(), 0);
  }

  Tensor forward(const Tensor& images) override { return classifier_(pooled(features_(images))); }

 private:
  nn::Sequential& features_;
  nn::Sequential& classifier_;
};

}  // namespace

Model resnet50(double momentum) {
  return std::make_unique<ResNet50>(nn::BatchNormOptions{.momentum = momentum});
}

Model mobilenet_v2(double momentum) {
  return std::make_unique<MobileNetV2>(nn::BatchNormOptions{.momentum = momentum});
}

}  // namespace anydnn::bench
