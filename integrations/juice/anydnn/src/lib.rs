//! Tensors, operations and autograd on any GPU, and on the CPU.
//!
//! ```
//! use anydnn::{Device, Tensor};
//!
//! let device = Device::fastest()?;
//! let x = Tensor::from_slice(&[1.0f32, 2.0, 3.0], &[3], device)?.tracked()?;
//! x.mul(&x)?.sum(&[], false)?.backward()?;
//! assert_eq!(x.grad()?.unwrap().to_vec::<f32>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), anydnn::Error>(())
//! ```
//!
//! Work is deferred and fused. An error that it meets later, such as a bad index or a lack of
//! memory, is returned by the next call that waits for the device.

mod autograd;
mod device;
mod error;
mod library;
mod methods;
mod operation;
mod optimizer;
pub mod safetensors;
#[allow(dead_code, nonstandard_style, clippy::all)]
mod sys;
mod tensor;

pub use autograd::{gradients, no_grad};
pub use device::{Counters, Device, DeviceInfo, devices};
pub use error::{Error, ErrorKind, Result, last_error};
pub use operation::{Argument, Operation, manual_seed, random_key};
pub use optimizer::Optimizer;
pub use tensor::{DType, Element, Tensor};
