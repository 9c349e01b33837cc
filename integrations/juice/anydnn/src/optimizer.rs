use std::ptr;

use crate::library::{checked, library, result_of};
use crate::{Result, Tensor, sys};

/// Updates tracked tensors in place, with the meaning of PyTorch's optimisers.
pub struct Optimizer(*mut sys::anydnn_optimizer);

// SAFETY, in all methods: the handle is valid until `drop`, and a `Tensor` is a tensor's handle.
impl Optimizer {
    pub fn sgd(parameters: &[Tensor], rate: f64, momentum: f64, weight_decay: f64) -> Result<Self> {
        let (first, count) = (parameters.as_ptr().cast(), parameters.len());
        Ok(Self(unsafe {
            result_of!(anydnn_sgd_create(first, count, rate, momentum, weight_decay, false))
        }))
    }

    /// With betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub fn adamw(parameters: &[Tensor], rate: f64, weight_decay: f64) -> Result<Self> {
        let (first, count) = (parameters.as_ptr().cast(), parameters.len());
        Ok(Self(unsafe {
            result_of!(anydnn_adamw_create(first, count, rate, 0.9, 0.999, 1e-8, weight_decay))
        }))
    }

    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        unsafe { checked!(anydnn_optimizer_set_learning_rate(self.0, rate)) };
        Ok(())
    }

    /// Updates every parameter that has a gradient, and clears the gradients.
    pub fn step(&mut self) -> Result<()> {
        unsafe {
            checked!(anydnn_optimizer_step(self.0, ptr::null()));
            checked!(anydnn_optimizer_zero_grad(self.0));
        }
        Ok(())
    }
}

impl Drop for Optimizer {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            unsafe { library.anydnn_optimizer_release(self.0) }
        }
    }
}
