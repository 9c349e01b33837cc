//! The gradients that Juice's layers compute, against central differences.

use crate::*;

const STEP: f32 = 1e-3;
const TOLERANCE: f32 = 2e-3;
const PROBES_PER_TENSOR: usize = 24;

/// Checks the gradient of a random weighting of the outputs, for the input and every used weight.
/// Each pass has a new network, whose dropout draws the same first mask.
#[track_caller]
fn check_gradients(shape: &[usize], layers: Vec<LayerType>) {
    let (backend, config) = (backend(), network(shape, layers));
    let forward = |nudged: usize, element: usize, step: f32| {
        let mut network = Layer::from_config(backend.clone(), &config);
        seed_weights(&network, 0.5);
        let mut variables = vec![shared(&noise(shape.iter().product(), 1), shape)];
        variables.extend(network.learnable_weights_data());
        let mut changed = read(&variables[nudged]);
        changed[element] += step;
        fill(&mut variables[nudged].write().unwrap(), &changed);
        let output = network.forward(&variables[..1]).remove(0);
        (network, variables, output)
    };

    let (mut network, variables, output) = forward(0, 0, 0.0);
    let weighting = noise(read(&output).len(), 2);
    let output_gradient = shared(&weighting, output.read().unwrap().desc());
    let mut gradients = network.backward(&[output_gradient]);
    gradients.extend(network.learnable_weights_gradients());
    let loss = |nudged, element, step| -> f64 {
        let output = read(&forward(nudged, element, step).2);
        output.iter().zip(&weighting).map(|(&y, &w)| f64::from(y) * f64::from(w)).sum()
    };

    for (number, (variable, gradient)) in variables.iter().zip(&gradients).enumerate() {
        let is_used = gradient.read().unwrap().desc() == variable.read().unwrap().desc();
        let gradient = read(gradient);
        if number > 0 && !is_used {
            continue; // the bias that Juice's convolutions and recurrent layers have and never use
        }
        let probes: Vec<_> =
            (0..gradient.len()).step_by(gradient.len().div_ceil(PROBES_PER_TENSOR)).collect();
        let slope = |&i| ((loss(number, i, STEP) - loss(number, i, -STEP)) as f32) / (2.0 * STEP);
        let slopes: Vec<_> = probes.iter().map(slope).collect();
        assert!(slopes.iter().any(|slope| slope.abs() > 5.0 * TOLERANCE), "too flat: {slopes:?}");
        assert_close(&probes.iter().map(|&i| gradient[i]).collect::<Vec<_>>(), &slopes, TOLERANCE);
    }
}

#[test]
fn linear_layers_and_their_biases() {
    check_gradients(&[3, 2, 2], vec![linear(5), linear(2)]);
}

#[test]
fn activations_in_place_and_not() {
    for activation in [LayerType::ReLU, LayerType::Sigmoid, LayerType::TanH] {
        check_gradients(&[3, 5], vec![linear(5), activation.clone(), linear(5), activation]);
    }
}

#[test]
fn softmax_and_its_logarithm() {
    for last in [LayerType::Softmax, LayerType::LogSoftmax] {
        check_gradients(&[3, 4], vec![linear(5), last]);
    }
}

#[test]
fn convolutions() {
    check_gradients(&[3, 2, 6, 5], vec![convolution(3, 3, 2, 1), convolution(2, 2, 1, 0)]);
}

#[test]
fn pooling_under_an_activation_and_a_reshape() {
    for mode in [PoolingMode::Max, PoolingMode::Average] {
        let flatten = ReshapeConfig::of_shape(&[2, 18]).into();
        let layers = vec![pooling(mode, 3, 2, 1), LayerType::TanH, flatten, linear(3)];
        check_gradients(&[2, 2, 5, 5], layers);
    }
}

#[test]
fn dropout() {
    let dropout = DropoutConfig { probability: 0.5, seed: 3 }.into();
    check_gradients(&[3, 4], vec![linear(8), dropout, linear(2)]);
}

#[test]
fn recurrent_layers() {
    use RnnNetworkMode::*;
    for mode in [LSTM, GRU, Tanh, ReLU] {
        let layer = RnnConfig { dropout_probability: 0.25, ..recurrent(mode, 4, 2) };
        check_gradients(&[2, 3, 3], vec![layer.into()]);
    }
}
