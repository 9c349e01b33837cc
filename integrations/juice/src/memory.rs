//! What a `SharedTensor` holds on a device.
//!
//! Juice writes the same tensors again and again. Here a write puts a new anydnn tensor in place of
//! the old one, so that a value which is soon overwritten, such as the input of an in-place ReLU,
//! is a temporary and fuses away.

use std::cell::RefCell;
use std::rc::Rc;

use anydnn::{DType, Device, Result, Tensor};
use coaster::device::IMemory;
use coaster::frameworks::native::flatbox::FlatBox;

enum Contents {
    /// One number throughout, which needs no upload.
    Constant(f32),
    /// In any shape. Copies share it, so it is written in place only when it has one owner.
    Tensor(Rc<Tensor>),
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
        match contents {
            Contents::Constant(value) => {
                let shape = [self.length as i64];
                Tensor::full(&shape, (*value).into(), DType::Float32, self.device).map(Rc::new)
            }
            Contents::Tensor(tensor) => Ok(tensor.clone()),
            Contents::Deferred(compute) => {
                let tensor = Rc::new(compute()?);
                *contents = Contents::Tensor(tensor.clone());
                Ok(tensor)
            }
        }
    }

    /// The elements as a vector that nothing else shares, to be written in place.
    pub(crate) fn exclusive(&mut self) -> Result<Tensor> {
        let tensor = self.tensor()?;
        let is_shared = Rc::strong_count(&tensor) > 2;
        let vector = tensor.reshape(&[self.length as i64])?;
        let vector = if is_shared { vector.duplicate()? } else { vector };
        self.set(vector.clone());
        Ok(vector)
    }

    pub(crate) fn set(&mut self, tensor: impl Into<Rc<Tensor>>) {
        *self.contents.get_mut() = Contents::Tensor(tensor.into());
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
            self.set(Tensor::from_slice(values, &[values.len() as i64], self.device)?);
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
