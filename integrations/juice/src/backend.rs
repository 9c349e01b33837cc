use std::cell::Cell;
use std::rc::Rc;

use anydnn::{Error, ErrorKind, Result, Tensor};
use coaster::frameworks::native::Cpu;
use coaster::{IBackend, SharedTensor};
use juice::solver::SolverConfig;

use crate::memory::shaped;
use crate::{Device, Framework, Memory, config};

pub(crate) type Shared = SharedTensor<f32>;
pub(crate) type Outcome<T = ()> = std::result::Result<T, coaster::Error>;

/// Takes the place of Coaster's `Backend<Cuda>` or `Backend<Native>`, for tensors of `f32`.
#[derive(Debug)]
pub struct Backend {
    device: Device,
    training: Cell<bool>,
    /// The steps that Juice's solver has prepared, and has yet to subtract from their weights.
    unapplied_steps: Cell<usize>,
}

impl IBackend for Backend {
    type F = Framework;

    fn device(&self) -> &Device {
        &self.device
    }

    /// Does not wait. Juice calls it after each pass, and reading a tensor waits anyway.
    fn synchronize(&self) -> std::result::Result<(), coaster::framework::Error> {
        self.unapplied_steps.set(0);
        Ok(())
    }
}

impl Backend {
    /// For the solver of `config`, on the device that `ANYDNN_DEVICE` names, or else the fastest.
    /// It refuses, by name, whatever in `config` Juice would silently ignore or get wrong.
    pub fn new(config: &SolverConfig) -> Result<Self> {
        config::check(config)?;
        Self::without_solver(anydnn::Device::fastest()?)
    }

    /// The same, on a device such as `vulkan`, `opencl:1` or `cpu`.
    pub fn on(name: &str, config: &SolverConfig) -> Result<Self> {
        config::check(config)?;
        Self::without_solver(anydnn::Device::open(name)?)
    }

    /// For a network that only runs, or for Coaster's traits on their own.
    pub fn without_solver(device: anydnn::Device) -> Result<Self> {
        let (training, unapplied_steps) = (Cell::new(true), Cell::new(0));
        Ok(Self { device: Device::new(device)?, training, unapplied_steps })
    }

    /// The device, with its `synchronize` that does wait, and its counters.
    pub fn anydnn_device(&self) -> anydnn::Device {
        self.device.raw
    }

    /// `false` turns dropout off, for evaluation. Juice itself has no such mode.
    pub fn set_training(&self, training: bool) {
        self.training.set(training);
    }

    pub(crate) fn is_training(&self) -> bool {
        self.training.get()
    }

    /// After the backward pass, the solver copies each weight's step into the place of its gradient.
    pub(crate) fn note_copy(&self) {
        self.unapplied_steps.set(self.unapplied_steps.get() + 1);
    }

    /// Then it subtracts them all. The device starts after the last, and so works while the host
    /// prepares the next batch.
    pub(crate) fn note_subtraction(&self) -> Result<()> {
        let before = self.unapplied_steps.get();
        self.unapplied_steps.set(before.saturating_sub(1));
        if before == 1 { self.device.raw.flush() } else { Ok(()) }
    }

    pub(crate) fn memory<'a>(&self, tensor: &'a Shared) -> Result<&'a Memory> {
        tensor.read(&self.device).map_err(from_coaster)
    }

    /// For a write of every element.
    pub(crate) fn target<'a>(&self, tensor: &'a mut Shared) -> Result<&'a mut Memory> {
        tensor.write_only(&self.device).map_err(from_coaster)
    }

    /// The elements in whatever shape they were written, which keeps their strides too.
    pub(crate) fn read(&self, tensor: &Shared) -> Result<Rc<Tensor>> {
        self.memory(tensor)?.tensor()
    }

    /// Juice's Reshape layer changes the shape of its neighbour's tensors, so a layer cannot go by
    /// their own.
    pub(crate) fn read_as(&self, tensor: &Shared, shape: &[i64]) -> Result<Rc<Tensor>> {
        shaped(self.read(tensor)?, shape)
    }

    pub(crate) fn write(&self, tensor: &mut Shared, value: impl Into<Rc<Tensor>>) -> Result<()> {
        let value = value.into();
        if value.element_count() != tensor.capacity() {
            return Err(misfit(&value.shape(), tensor));
        }
        self.target(tensor)?.set(value);
        Ok(())
    }

    /// Writes a value of `shape` that is computed only if it is read.
    pub(crate) fn defer(
        &self,
        tensor: &mut Shared,
        shape: &[i64],
        compute: impl Fn() -> Result<Tensor> + 'static,
    ) -> Result<()> {
        if shape.iter().product::<i64>() != tensor.capacity() as i64 {
            return Err(misfit(shape, tensor));
        }
        self.target(tensor)?.defer(compute);
        Ok(())
    }
}

/// Must be found before `target`, which marks the tensor's other copies as out of date.
fn misfit(shape: &[i64], tensor: &Shared) -> Error {
    let own = tensor.desc();
    Error::invalid(format!("a result of shape {shape:?} does not fit a tensor of {own:?}"))
}

pub(crate) fn shape_of(tensor: &Shared) -> Vec<i64> {
    tensor.desc().iter().map(|&size| size as i64).collect()
}

/// A BLAS factor. Juice makes these on the host, where reading one needs no wait.
pub(crate) fn number(tensor: &Shared) -> Result<f32> {
    if tensor.capacity() != 1 {
        return Err(Error::invalid(format!("a factor has the shape {:?}", tensor.desc())));
    }
    Ok(tensor.read(&Cpu::new(Vec::new())).map_err(from_coaster)?.as_slice()[0])
}

pub(crate) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

pub(crate) fn from_coaster(error: coaster::tensor::Error) -> Error {
    match error {
        coaster::tensor::Error::DeviceError(_) => {
            Error::new(ErrorKind::Device, format!("{error}: {}", anydnn::last_error()))
        }
        _ => Error::invalid(error.to_string()),
    }
}

/// Runs one of Coaster's operations, and names it in any error.
pub(crate) fn run<T>(operation: &str, work: impl FnOnce() -> Result<T>) -> Outcome<T> {
    work().map_err(|error| {
        let named = Error::new(error.kind(), format!("{operation}: {error}"));
        coaster::plugin::Error::PluginInner(Box::new(named)).into()
    })
}
