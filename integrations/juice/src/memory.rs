//! What a `SharedTensor` holds on a device.
//!
//! Juice writes the same tensors again and again. Here a write puts a new anydnn tensor in place of
//! the old one, so that a value which is soon overwritten, such as the input of an in-place ReLU,
//! is a temporary and fuses away. No tensor is written in place, so copies can share one.

use std::cell::RefCell;
use std::rc::Rc;

use anydnn::{DType, Device, Result, Tensor};
use coaster::device::IMemory;
use coaster::frameworks::native::flatbox::FlatBox;

enum Contents {
    /// One number throughout, which needs no upload.
    Constant(f32),
    /// In any shape.
    Tensor(Rc<Tensor>),
    /// A tensor times a factor. The solver scales both terms of a sum, and one call then does all.
    Scaled(Rc<Tensor>, f32),
    /// `head` takes the place of the first elements. Each step updates only a few of a
    /// convolution's unused bias, which is as large as its output.
    Patched { head: Rc<Tensor>, whole: Rc<Tensor> },
    /// Computed if it is read. Juice asks for the gradient of a network's input, and seldom looks.
    Deferred(Box<dyn Fn() -> Result<Tensor>>),
}

/// The `f32` elements of a `SharedTensor` on an anydnn device.
pub struct Memory {
    device: Device,
    length: usize,
    contents: RefCell<Contents>,
}

impl IMemory for Memory {}

impl Memory {
    pub(crate) fn new(device: Device, length: usize) -> Self {
        Self { device, length, contents: RefCell::new(Contents::Constant(0.0)) }
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    pub(crate) fn constant(&self) -> Option<f32> {
        match *self.contents.borrow() {
            Contents::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The elements in row-major order, in whatever shape they were written.
    pub(crate) fn tensor(&self) -> Result<Rc<Tensor>> {
        let contents = &mut *self.contents.borrow_mut();
        let computed = Rc::new(match contents {
            Contents::Constant(value) => {
                let (shape, value) = ([self.length as i64], (*value).into());
                return Tensor::full(&shape, value, DType::Float32, self.device).map(Rc::new);
            }
            Contents::Tensor(tensor) => return Ok(tensor.clone()),
            Contents::Patched { head, whole } => {
                let rest = part(whole, head.element_count(), self.length)?;
                return Tensor::cat(&[head.reshape(&[-1])?, rest], 0).map(Rc::new);
            }
            Contents::Scaled(tensor, factor) => tensor.mul(*factor)?,
            Contents::Deferred(compute) => compute()?,
        });
        *contents = Contents::Tensor(computed.clone());
        Ok(computed)
    }

    /// The elements in `shape`, in which they then stay: that may have taken a copy, and the
    /// backward pass asks again.
    pub(crate) fn kept_as(&self, shape: &[i64]) -> Result<Rc<Tensor>> {
        let mut tensor = self.tensor()?;
        if !tensor.has_shape(shape) {
            tensor = Rc::new(tensor.reshape(shape)?);
            self.contents.replace(Contents::Tensor(tensor.clone()));
        }
        Ok(tensor)
    }

    /// The first `count` elements times `factor`, as a tensor in any shape and its factor.
    pub(crate) fn term(&self, count: usize, factor: f32) -> Result<(Rc<Tensor>, f32)> {
        if let Contents::Scaled(tensor, own) = &*self.contents.borrow() {
            if count == self.length && (own * factor).is_normal() {
                return Ok((tensor.clone(), own * factor));
            }
        }
        Ok((self.head(count)?, factor))
    }

    fn head(&self, count: usize) -> Result<Rc<Tensor>> {
        if let Some((head, _)) = self.patch_of(count) {
            return Ok(head);
        }
        let tensor = self.tensor()?;
        if count == self.length { Ok(tensor) } else { part(&tensor, 0, count).map(Rc::new) }
    }

    pub(crate) fn set_head(&mut self, count: usize, head: Tensor) -> Result<()> {
        if count == self.length {
            self.set(head);
            return Ok(());
        }
        let whole = match self.patch_of(count) {
            Some((_, whole)) => whole,
            None => self.tensor()?,
        };
        *self.contents.get_mut() = Contents::Patched { head: Rc::new(head), whole };
        Ok(())
    }

    fn patch_of(&self, count: usize) -> Option<(Rc<Tensor>, Rc<Tensor>)> {
        match &*self.contents.borrow() {
            Contents::Patched { head, whole } if head.element_count() == count => {
                Some((head.clone(), whole.clone()))
            }
            _ => None,
        }
    }

    pub(crate) fn set(&mut self, tensor: impl Into<Rc<Tensor>>) {
        *self.contents.get_mut() = Contents::Tensor(tensor.into());
    }

    pub(crate) fn scale(&mut self, factor: f32) -> Result<()> {
        *self.contents.get_mut() = Contents::Scaled(self.tensor()?, factor);
        Ok(())
    }

    pub(crate) fn defer(&mut self, compute: impl Fn() -> Result<Tensor> + 'static) {
        *self.contents.get_mut() = Contents::Deferred(Box::new(compute));
    }

    pub(crate) fn upload(&mut self, host: &FlatBox) -> Result<()> {
        if self.length == 0 {
            return Ok(()); // Coaster's empty slices are not aligned
        }
        let values = host.as_slice::<f32>();
        let survives_arithmetic = values[0].is_normal() || values[0] == 0.0;
        if survives_arithmetic && values.iter().all(|v| v.to_bits() == values[0].to_bits()) {
            *self.contents.get_mut() = Contents::Constant(values[0]);
        } else {
            let shape = match self.contents.get_mut() {
                Contents::Tensor(last) => last.shape(), // which its readers will ask for again
                _ => vec![values.len() as i64],
            };
            self.set(Tensor::from_slice(values, &shape, self.device)?);
        }
        Ok(())
    }

    pub(crate) fn download(&self, host: &mut FlatBox) -> Result<()> {
        if self.length == 0 {
            return Ok(());
        }
        self.tensor()?.read_into(host.as_mut_slice::<f32>())
    }
}

/// Spares a call into the library where the shape is right already, as it mostly is.
pub(crate) fn shaped(tensor: Rc<Tensor>, shape: &[i64]) -> Result<Rc<Tensor>> {
    if tensor.has_shape(shape) { Ok(tensor) } else { tensor.reshape(shape).map(Rc::new) }
}

fn part(tensor: &Tensor, start: usize, end: usize) -> Result<Tensor> {
    tensor.reshape(&[-1])?.slice(0, start as i64, end as i64, 1)
}
