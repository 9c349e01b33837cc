//! The three architectures of Juice's own MNIST example. Nothing here knows the back end.

use std::sync::{Arc, RwLock};

use coaster::SharedTensor;
use juice::layer::{LayerConfig, LayerType};
use juice::layers::*;
use juice::solver::{LRPolicy, SolverConfig};
use juice::util::{ArcLock, native_backend, write_to_memory};

pub const BATCH: usize = 100;
pub const PIXELS: usize = 28 * 28;
pub const CLASSES: usize = 10;

/// `model` is `linear`, `mlp` or `conv`.
pub fn solver_config(model: &str) -> Result<SolverConfig, String> {
    let mut network = SequentialConfig::default();
    network.add_input("images", &[BATCH, 28, 28]);
    let mut add = |name, layer: LayerType| network.add_layer(LayerConfig::new(name, layer));
    match model {
        "linear" => {}
        "mlp" => {
            add("hidden", LinearConfig { output_size: 1568 }.into());
            add("sigmoid", LayerType::Sigmoid);
        }
        "conv" => {
            add("one_channel", ReshapeConfig::of_shape(&[BATCH, 1, 28, 28]).into());
            let (filter_shape, stride, padding) = (vec![5], vec![1], vec![0]);
            add("conv", ConvolutionConfig { num_output: 20, filter_shape, stride, padding }.into());
            let (filter_shape, stride, padding) = (vec![2], vec![2], vec![0]);
            let mode = PoolingMode::Max;
            add("pool", PoolingConfig { mode, filter_shape, stride, padding }.into());
            add("hidden", LinearConfig { output_size: 500 }.into());
            add("sigmoid", LayerType::Sigmoid);
        }
        _ => return Err(format!("there is no model '{model}'; choose linear, mlp or conv")),
    }
    add("scores", LinearConfig { output_size: CLASSES }.into());
    add("log_softmax", LayerType::LogSoftmax);

    let mut objective = SequentialConfig::default();
    objective.add_input("log_probabilities", &[BATCH, CLASSES]);
    objective.add_input("labels", &[BATCH, 1]);
    let loss = NegativeLogLikelihoodConfig { num_classes: CLASSES };
    objective.add_layer(LayerConfig::new("loss", loss));

    Ok(SolverConfig {
        network: LayerConfig::new("network", network),
        objective: LayerConfig::new("objective", objective),
        minibatch_size: BATCH,
        base_lr: 0.03,
        lr_policy: LRPolicy::Step,
        stepsize: 600, // an epoch
        gamma: 0.7,
        momentum: 0.9,
        ..SolverConfig::default()
    })
}

/// One row for each sample of a batch.
#[expect(clippy::arc_with_non_send_sync, reason = "Juice's interface")]
pub fn batch_of(values: &[f32]) -> ArcLock<SharedTensor<f32>> {
    let mut tensor = SharedTensor::new(&[BATCH, values.len() / BATCH]);
    write_to_memory(tensor.write_only(native_backend().device()).unwrap(), values);
    Arc::new(RwLock::new(tensor))
}
