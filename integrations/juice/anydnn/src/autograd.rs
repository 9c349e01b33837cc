//! Autograd records only what involves a tracked tensor.
//!
//! SAFETY, throughout: each handle is borrowed for the call, and each list comes with its count.

use std::ptr;

use crate::library::{checked, library, result_of};
use crate::{Result, Tensor, sys};

impl Tensor {
    /// The same elements, as a new leaf whose gradient autograd will find.
    pub fn tracked(&self) -> Result<Tensor> {
        let leaf = self.detach()?;
        unsafe { checked!(anydnn_tensor_set_requires_grad(leaf.raw(), true)) };
        Ok(leaf)
    }

    /// The same elements, cut off from autograd.
    pub fn detach(&self) -> Result<Tensor> {
        unsafe { Tensor::given(result_of!(anydnn_tensor_detach(self.raw()))) }
    }

    /// From a single element, adds to the gradient of every leaf.
    pub fn backward(&self) -> Result<()> {
        unsafe { checked!(anydnn_tensor_backward(self.raw(), ptr::null(), false)) };
        Ok(())
    }

    /// `None` until a backward pass reaches this leaf.
    pub fn grad(&self) -> Result<Option<Tensor>> {
        Ok(unsafe { Tensor::adopt(result_of!(anydnn_tensor_grad(self.raw()))) })
    }
}

/// The gradient for each of `inputs`, from that of `output`; `None` where there is no dependence.
/// It leaves the leaves' own gradients alone, and may be called again.
pub fn gradients(
    output: &Tensor,
    output_gradient: &Tensor,
    inputs: &[Tensor],
) -> Result<Vec<Option<Tensor>>> {
    let mut gradients = vec![None::<Tensor>; inputs.len()];
    unsafe {
        checked!(anydnn_gradients(
            &output.raw(),
            &output_gradient.raw(),
            1,
            inputs.as_ptr().cast(),
            inputs.len(),
            true,
            gradients.as_mut_ptr().cast(),
        ));
    }
    Ok(gradients)
}

/// Runs `work` with recording turned off on this thread.
pub fn no_grad<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Restore(&'static sys::Library, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            unsafe { self.0.anydnn_set_grad_enabled(self.1) }
        }
    }
    let library = library()?;
    let _restore = Restore(library, unsafe { library.anydnn_grad_enabled() });
    unsafe { library.anydnn_set_grad_enabled(false) };
    work()
}
