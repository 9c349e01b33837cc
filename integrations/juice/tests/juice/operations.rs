//! Known answers and refusals, through Coaster's traits.

use anydnn_juice::Framework;
use coaster::{IBackend, IFramework, IHardware};
use coaster_blas::plugin::*;
use coaster_blas::transpose::Transpose::{NoTrans, Trans};
use coaster_nn::{
    ConvBackwardDataAlgo, ConvBackwardFilterAlgo, ConvForwardAlgo, Convolution as _, Dropout as _,
    Rnn as _, RnnAlgorithm,
};
use juice::util::native_scalar;

use crate::*;

fn output(shape: &[usize], x: &[f32], layer: LayerType, weights: &[f32]) -> Vec<f32> {
    let mut network = Layer::from_config(backend(), &network(shape, vec![layer]));
    if let Some(weight) = network.learnable_weights_data().first() {
        fill(&mut weight.write().unwrap(), weights);
    }
    read(&network.forward(&[shared(x, shape)])[0])
}

#[track_caller]
fn assert_refused<T>(result: Result<T, coaster::Error>, words: &str) {
    let message = format!("{:?}", result.err().expect("a refusal"));
    assert!(message.contains(words), "{message}");
}

#[test]
fn vector_operations() {
    let backend = backend();
    let (mut x, mut y) = (tensor(&[3.0, -4.0], &[2]), tensor(&[1.0, 2.0], &[1, 2]));
    let mut result = SharedTensor::new(&1);
    backend.asum(&x, &mut result).unwrap();
    assert_eq!(values(&result), [7.0]);
    backend.nrm2(&x, &mut result).unwrap();
    assert_close(&values(&result), &[5.0], 1e-6);
    backend.dot(&x, &y, &mut result).unwrap();
    backend.axpy(&result, &x, &mut y).unwrap(); // -5, from the device
    backend.swap(&mut x, &mut y).unwrap();
    backend.scal(&native_scalar(2.0), &mut y).unwrap();
    assert_eq!((values(&x), values(&y)), (vec![-14.0, 22.0], vec![6.0, -8.0]));
}

#[test]
fn a_copy_keeps_its_values_when_the_original_changes() {
    let backend = backend();
    let (mut x, mut copy) = (tensor(&[1.0, 2.0, 3.0], &[3]), SharedTensor::new(&3));
    backend.copy(&x, &mut copy).unwrap();
    for _ in 0..2 {
        backend.axpy(&native_scalar(10.0), &tensor(&[1.0, 2.0], &[2]), &mut x).unwrap();
    }
    assert_eq!((values(&x), values(&copy)), (vec![21.0, 42.0, 3.0], vec![1.0, 2.0, 3.0]));
}

#[test]
fn axpy_sees_what_scal_has_done_to_both_tensors() {
    let backend = backend();
    let sum = |x_values: &[f32], first: f32, second: f32| {
        let (mut x, mut y) = (tensor(x_values, &[x_values.len()]), tensor(&[1.0, 2.0], &[2]));
        backend.scal(&native_scalar(first), &mut x).unwrap();
        for _ in 0..2 {
            backend.scal(&native_scalar(3.0), &mut y).unwrap();
        }
        backend.axpy(&native_scalar(second), &x, &mut y).unwrap();
        assert_eq!(values(&x)[0], x_values[0] * first);
        values(&y)
    };
    assert_eq!(sum(&[1.0, -1.0], 2.0, 5.0), [19.0, 8.0]);
    assert_eq!(sum(&[1.0], 2.0, 5.0), [19.0, 18.0]);
    // No f32 holds the product of these factors.
    let large = 2f32.powi(64);
    assert_eq!(sum(&[2f32.powi(-120), 0.0], large, large), [265.0, 18.0]);
}

#[test]
fn axpy_joins_tensors_of_different_lengths_in_their_leading_elements() {
    let (backend, ten) = (backend(), native_scalar(10.0));
    let (mut long, mut short) = (tensor(&[1.0, 2.0, 3.0, 4.0], &[2, 2]), tensor(&[5.0], &[1]));
    for terms in [&[1.0, 2.0][..], &[1.0], &[1.0, 2.0, 3.0]] {
        backend.axpy(&ten, &tensor(terms, &[terms.len()]), &mut long).unwrap();
    }
    backend.axpy(&ten, &long, &mut short).unwrap();
    assert_eq!((values(&long), values(&short)), (vec![31.0, 42.0, 33.0, 4.0], vec![315.0]));
}

#[test]
fn gemm_takes_its_factors_as_they_were_at_the_call() {
    let backend = backend();
    let (zero, two) = (native_scalar(0.0), native_scalar(2.0));
    let (mut a, b) = (tensor(&[1.0, 2.0, 3.0, 4.0], &[2, 2]), tensor(&[1.0, 10.0], &[1, 2]));
    let mut c = tensor(&[f32::NAN; 2], &[2, 1]);
    backend.gemm(&two, Trans, &a, Trans, &b, &zero, &mut c).unwrap();
    backend.scal(&two, &mut a).unwrap();
    assert_eq!(values(&c), [62.0, 84.0]);
    backend.gemm(&two, NoTrans, &a, Trans, &b, &two, &mut c).unwrap();
    assert_eq!(values(&c), [208.0, 340.0]);
}

#[test]
fn a_product_that_is_read_late_misses_a_later_partial_update() {
    let (backend, zero, one) = (backend(), native_scalar(0.0), native_scalar(1.0));
    let (mut a, mut c) = (tensor(&[1.0, 2.0], &[1, 2]), SharedTensor::new(&[1, 1]));
    backend.gemm(&one, NoTrans, &a, Trans, &a, &zero, &mut c).unwrap();
    backend.axpy(&one, &tensor(&[10.0], &[1]), &mut a).unwrap();
    assert_eq!((values(&a), values(&c)), (vec![11.0, 2.0], vec![5.0]));
}

#[test]
fn tensors_move_between_devices() {
    let framework = Framework::new();
    let id = backend().anydnn_device().info().unwrap().id;
    assert_eq!(framework.hardwares()[0].name(), Some(id));
    assert_eq!(&framework.new_device(framework.hardwares()).unwrap(), backend().device());

    let mut x = tensor(&[1.0, 2.0], &[2]);
    backend().scal(&native_scalar(2.0), &mut x).unwrap();
    Backend::without_solver(Device::open("cpu").unwrap())
        .unwrap()
        .scal(&native_scalar(3.0), &mut x)
        .unwrap();
    assert_eq!(values(&x), [6.0, 12.0]);
}

#[test]
fn convolution_mirrors_its_filter() {
    let (image, filter) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [1.0, 10.0, 100.0, 1000.0]);
    assert_eq!(output(&[1, 1, 2, 3], &image, convolution(1, 2, 1, 0), &filter), [1245.0, 2356.0]);
}

#[test]
fn average_pooling_leaves_the_padding_out() {
    let layer = pooling(PoolingMode::Average, 3, 2, 1);
    assert_eq!(output(&[1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0], layer, &[]), [2.5]);
}

#[test]
fn softmax_spans_one_sample() {
    let result = output(&[2, 2], &[0.0, 3f32.ln(), 5.0, 5.0], LayerType::Softmax, &[]);
    assert_close(&result, &[0.25, 0.75, 0.5, 0.5], 1e-6);
}

#[test]
fn a_recurrent_layer_gives_each_layers_last_state() {
    // Two ReLU layers of one unit: h = x0 + 10 x1 + 2 h + 0.5, and g = 3 h + g + 0.25.
    let weights = [1.0, 10.0, 2.0, 3.0, 1.0, 0.5, 0.0, 0.0, 0.25];
    let x = [1.0, 2.0, 3.0, 4.0, 0.0, 0.0, 0.0, 1.0];
    let layer = recurrent(RnnNetworkMode::ReLU, 1, 2).into();
    assert_eq!(output(&[2, 2, 2], &x, layer, &weights), [105.5, 411.5, 11.5, 36.5]);
}

#[test]
fn dropout_draws_a_new_mask_unless_it_is_off() {
    let backend = backend();
    let config = backend.new_dropout_config(0.75, 1).unwrap();
    let dropped = || {
        let mut y = SharedTensor::new(&1000);
        backend.dropout(&tensor(&[1.0; 1000], &[1000]), &mut y, &config).unwrap();
        values(&y)
    };
    let first = dropped();
    assert!(first.iter().all(|&value| value == 0.0 || value == 4.0));
    assert!((800.0..1200.0).contains(&first.iter().sum::<f32>()));
    assert_ne!(dropped(), first);
    backend.set_training(false);
    assert_eq!(dropped(), [1.0; 1000]);
}

#[test]
fn bad_shapes_are_refused_and_change_nothing() {
    let (backend, one) = (backend(), native_scalar(1.0));
    let (x, mut y) = (tensor(&[1.0; 6], &[2, 3]), tensor(&[7.0, 8.0], &[2]));
    assert_refused(backend.gemm(&one, NoTrans, &x, NoTrans, &x, &one, &mut y), "[2, 3] by [2, 3]");
    assert_refused(backend.copy(&x, &mut y), "copy: a result of shape");
    assert_refused(backend.scal(&x, &mut y), "a factor has the shape [2, 3]");
    assert_refused(backend.copy(&SharedTensor::new(&2), &mut y), "uninitialized");
    assert_eq!(values(&y), [7.0, 8.0]);
}

#[test]
fn unsupported_options_are_refused_by_name() {
    let (backend, x) = (backend(), SharedTensor::new(&[2, 3, 4]));
    let rnn = |input, direction, algorithm, hidden| {
        let mode = RnnNetworkMode::LSTM;
        backend.new_rnn_config(&x, None, None, 4, mode, input, direction, algorithm, hidden, 1, 2)
    };
    let (input, one_way) = (RnnInputMode::LinearInput, DirectionMode::UniDirectional);
    let standard = RnnAlgorithm::Standard;
    assert_refused(rnn(RnnInputMode::SkipInput, one_way, standard, 5), "SkipInput");
    assert_refused(rnn(input, DirectionMode::BiDirectional, standard, 5), "BiDirectional");
    assert_refused(rnn(input, one_way, RnnAlgorithm::PersistStatic, 5), "PersistStatic");
    assert_refused(rnn(input, one_way, standard, 0), "0 units");
    assert_refused(backend.new_dropout_config(1.5, 0), "1.5");

    let (forward, filter) = (ConvForwardAlgo::FFT, ConvBackwardFilterAlgo::Auto);
    let data = ConvBackwardDataAlgo::Auto;
    let config = backend.new_convolution_config(&x, &x, &x, forward, filter, data, &[1], &[0]);
    assert_refused(config, "FFT");
}
