//! Coaster's NN traits, with the meanings that its CUDA back end gives them.
//!
//! The gradient functions take a layer's output, that output's gradient, the layer's input and the
//! place for the input's gradient, in this order, whatever Coaster calls them.

mod activations;
mod convolution;
mod dropout;
mod pooling;
mod rnn;

use std::convert::Infallible;
use std::rc::{Rc, Weak};

use anydnn::{DType, Result, Tensor};
use coaster_nn::{NN, NNOperationConfig};

use crate::Backend;

/// Local response normalisation, which no layer of Juice uses, has no implementation.
pub struct NoLrn(Infallible);

impl NNOperationConfig<f32> for NoLrn {}

impl NN<f32> for Backend {
    type CC = convolution::Config;
    type CLRN = NoLrn;
    type CPOOL = pooling::Config;
    type CDROP = dropout::Config;
    type CRNN = rnn::Config;

    fn init_nn() {}
}

impl Backend {
    /// Stands in for an argument whose values a gradient does not read.
    fn stand_in(&self, shape: &[i64]) -> Result<Tensor> {
        Tensor::empty(shape, DType::Float32, self.anydnn_device())
    }
}

/// Tells whether a tensor's elements are still those that an earlier call read.
struct Seen(Weak<Tensor>);

impl Seen {
    fn new(tensor: &Rc<Tensor>) -> Self {
        Self(Rc::downgrade(tensor))
    }

    fn is(&self, tensor: &Rc<Tensor>) -> bool {
        std::ptr::eq(self.0.as_ptr(), Rc::as_ptr(tensor))
    }
}

fn widened(sizes: &[i32]) -> Vec<i64> {
    sizes.iter().map(|&size| size.into()).collect()
}
