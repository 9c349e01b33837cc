// Recurrent networks, over whole sequences and one step at a time.
#include <array>

#include "table.h"

namespace anydnn_torch {
namespace {

enum Kind { kTanh, kRelu, kLstm, kGru };
constexpr int kWeightsPerLayer = 4;

Array rows(const Array& x, int64_t start, int64_t end) {
  return x.defined() ? op<"slice">(x, 0, start, end, 1) : x;
}

/// Hidden states, and an LSTM's cells.
using State = std::array<Array, 2>;

/// Steps of a packed sequence that have one batch size, and so make an ordinary one.
struct Stretch {
  int64_t first_row, steps, batch;
};

std::vector<Stretch> stretches_of(const std::vector<int64_t>& batch_sizes, int64_t row_count) {
  std::vector<Stretch> stretches;
  int64_t row = 0;
  for (int64_t batch : batch_sizes) {
    if (stretches.empty() || batch != stretches.back().batch) {
      require(batch > 0 && (stretches.empty() || batch < stretches.back().batch),
              "the batch sizes of a packed sequence must be positive, and never rise");
      stretches.push_back({row, 0, batch});
    }
    ++stretches.back().steps;
    row += batch;
  }
  require(row > 0 && row == row_count, "the batch sizes of a packed sequence must sum to its rows");
  return stretches;
}

class Network {
 public:
  Network(Call& call, Kind kind)
      : call_(call), kind_(kind), dropout_(call.flag("train") ? call.real("dropout") : 0) {
    const Arrays states = kind == kLstm ? call.arrays("hx") : Arrays{call.array("hx"), {}};
    require(states.size() == 2, "lstm expects two hidden states");
    if (kind == kLstm && states[0].size(-1) != states[1].size(-1)) decline("projections");
    first_ = {states[0], states[1]};
    const bool has_biases = call.flag("has_biases");
    for (const Array& weight : call.arrays("params")) {
      weights_.push_back(weight);
      if (!has_biases && weights_.size() % kWeightsPerLayer == 2)
        weights_.resize(weights_.size() + 2);
    }
    require(std::ssize(weights_) == kWeightsPerLayer * call.integer("num_layers") * directions() &&
                std::ssize(weights_) == kWeightsPerLayer * first_[0].size(0),
            "the weights and states of a recurrent network do not fit its number of layers");
  }

  Results run() const {
    std::vector<Argument> arguments;
    const Array x = call_.array("input");
    arguments = {x,
                 first_[0],
                 first_[1],
                 kind_,
                 directions() == 2,
                 call_.flag("batch_first"),
                 dropout_,
                 dropout_ > 0 ? call_.key() : 0};
    arguments.insert(arguments.end(), weights_.begin(), weights_.end());
    return op<"rnn">.all(arguments, 3);
  }

  Results run_packed() const {
    Array x = call_.array("data");
    const auto stretches = stretches_of(call_.host_integers("batch_sizes"), x.size(0));
    Arrays outputs, hiddens, cells;
    for (int64_t layer = 0; layer < first_[0].size(0); ++layer) {
      State state;
      for (int i = 0; i < 1 + (kind_ == kLstm); ++i) state[i] = op<"select">(first_[i], 0, layer);
      outputs.push_back(run_layer(x, stretches, layer, state));
      hiddens.push_back(state[0]);
      cells.push_back(state[1]);
      if (std::ssize(outputs) < directions()) continue;
      x = outputs.size() == 1 ? outputs[0] : joined(op<"cat">, 1, outputs);
      outputs.clear();
      if (layer + 1 < first_[0].size(0) && dropout_ > 0)
        x = op<"dropout">(x, dropout_, call_.key());
    }
    const auto stacked = [&](const Arrays& states) {
      return cast(joined(op<"stack">, 0, states), x.dtype());
    };
    return {x, stacked(hiddens), kind_ == kLstm ? stacked(cells) : Array()};
  }

 private:
  int directions() const { return call_.flag("bidirectional") ? 2 : 1; }

  /// Each stretch advances the leading rows of `state`, which are the sequences that reach it.
  Array run_layer(const Array& x, const std::vector<Stretch>& stretches, int64_t layer,
                  State& state) const {
    const bool reverse = layer % directions() == 1;
    const Array* weights = &weights_[kWeightsPerLayer * layer];
    Arrays pieces(stretches.size());
    for (size_t turn = 0; turn < stretches.size(); ++turn) {
      const size_t place = reverse ? stretches.size() - 1 - turn : turn;
      const auto [first_row, steps, batch] = stretches[place];
      const Array input = op<"reshape">(rows(x, first_row, first_row + steps * batch),
                                        Dims{steps, batch, x.size(1)});
      const Arrays outputs =
          op<"rnn_layer">.all({input, weights[0], weights[1], weights[2], weights[3],
                               rows(state[0], 0, batch), rows(state[1], 0, batch), kind_, reverse},
                              2);
      pieces[place] = op<"flatten">(outputs[0], 0, 1);
      const State last = {op<"select">(outputs[0], 0, reverse ? 0 : -1), outputs[1]};
      for (int i = 0; i < 1 + (kind_ == kLstm); ++i) {
        state[i] = op<"cat">(0, last[i], rows(state[i], batch, state[i].size(0)));
      }
    }
    return joined(op<"cat">, 0, pieces);
  }

  Call& call_;
  const Kind kind_;
  const double dropout_;
  State first_;
  Arrays weights_;
};

template <Kind Which>
Results network(Call& call) {
  const LibraryAutocast autocast(Call::autocast_type());
  const Network network(call, Which);
  return call.has("batch_sizes") ? network.run_packed() : network.run();
}

// The workspace of a cell holds the arguments of the library's operation.

Array with_bias(Call& call, Parameter gates, Parameter bias) {
  return call.has(bias) ? op<"add">(call[gates], call[bias]) : call.array(gates);
}

Array bias_gradient(Call& call, const Array& gates) {
  return call.flag("has_bias") ? op<"sum">(gates, Dims{0}, false) : Array();
}

Results lstm_cell(Call& call) {
  const Array gates = op<"add">(with_bias(call, "input_gates", "input_bias"),
                                with_bias(call, "hidden_gates", "hidden_bias"));
  const Arrays state = op<"lstm_cell">.all({gates, call["cx"]}, 2);
  return {state[0], state[1], gates};
}

Results lstm_cell_backward(Call& call) {
  if (!call.has("grad_hy") && !call.has("grad_cy")) return {};
  const Arrays found = op<"lstm_cell">.backward({call["workspace"], call["cx"]}, {true, true}, {},
                                                {call.array("grad_hy"), call.array("grad_cy")});
  return {found[0], found[1], bias_gradient(call, found[0])};
}

Results gru_cell(Call& call) {
  const Array x = with_bias(call, "input_gates", "input_bias");
  const Array h = with_bias(call, "hidden_gates", "hidden_bias"), state = call.array("hx");
  return {op<"gru_cell">(x, h, state), op<"cat">(1, x, h, state)};
}

Results gru_cell_backward(Call& call) {
  const Array g = call.array("grad_hy");
  const Arrays saved = op<"split">.all({call["workspace"], 3 * g.size(1), 1}, 3);
  const Arrays found =
      op<"gru_cell">.backward({saved[0], saved[1], saved[2]}, {true, true, true}, {}, {g});
  return {found[0], found[1], found[2], bias_gradient(call, found[0]),
          bias_gradient(call, found[1])};
}

const Table kRecurrent = {
    {"lstm.input lstm.data", network<kLstm>},
    {"gru.input gru.data", network<kGru>},
    {"rnn_tanh.input rnn_tanh.data", network<kTanh>},
    {"rnn_relu.input rnn_relu.data", network<kRelu>},
    {"_thnn_fused_lstm_cell", lstm_cell},
    {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
    {"_thnn_fused_gru_cell", gru_cell},
    {"_thnn_fused_gru_cell_backward", gru_cell_backward},
};

}  // namespace
}  // namespace anydnn_torch
