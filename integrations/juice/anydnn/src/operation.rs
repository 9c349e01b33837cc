use std::ptr;
use std::sync::OnceLock;

use crate::library::{c_string, checked, result_of};
use crate::{DType, Device, Error, Result, Tensor, sys};

/// One argument of an operation. Each kind of value converts with `into()`.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    None,
    Tensor(&'a Tensor),
    Bool(bool),
    Int(i64),
    Real(f64),
    Ints(&'a [i64]),
    Device(Device),
}

macro_rules! conversions {
    ($($value:ident: $from:ty => $argument:expr),* $(,)?) => {
        $(impl<'a> From<$from> for Argument<'a> {
            fn from($value: $from) -> Self {
                $argument
            }
        })*
    };
}
conversions! {
    tensor: &'a Tensor => Self::Tensor(tensor),
    tensor: Option<&'a Tensor> => tensor.map_or(Self::None, Self::Tensor),
    flag: bool => Self::Bool(flag),
    number: i32 => Self::Int(number.into()),
    number: i64 => Self::Int(number),
    number: Option<i64> => number.map_or(Self::None, Self::Int),
    number: f32 => Self::Real(number.into()),
    number: f64 => Self::Real(number),
    list: &'a [i64] => Self::Ints(list),
    dtype: DType => Self::Int(dtype as i64),
    device: Device => Self::Device(device),
}

impl Argument<'_> {
    fn raw(&self) -> sys::anydnn_value {
        let value = |kind: u32, integer, real, pointer| sys::anydnn_value {
            kind: kind as i32,
            integer,
            real,
            pointer,
        };
        match *self {
            Self::None => value(sys::ANYDNN_VALUE_NONE, 0, 0.0, ptr::null()),
            Self::Tensor(tensor) => value(sys::ANYDNN_VALUE_TENSOR, 0, 0.0, tensor.raw().cast()),
            Self::Bool(flag) => value(sys::ANYDNN_VALUE_BOOL, flag.into(), 0.0, ptr::null()),
            Self::Int(number) => value(sys::ANYDNN_VALUE_INT, number, 0.0, ptr::null()),
            Self::Real(number) => value(sys::ANYDNN_VALUE_REAL, 0, number, ptr::null()),
            Self::Ints(list) => {
                value(sys::ANYDNN_VALUE_INTS, list.len() as i64, 0.0, list.as_ptr().cast())
            }
            Self::Device(device) => value(sys::ANYDNN_VALUE_DEVICE, 0, 0.0, device.0.cast()),
        }
    }
}

/// Any operation of the library's table. It takes every argument of its signature, in order.
///
/// ```
/// # use anydnn::{Device, Operation, Tensor};
/// static CUMSUM: Operation = Operation::named("cumsum");
///
/// let x = Tensor::from_slice(&[1, 2, 3], &[3], Device::fastest()?)?;
/// assert_eq!(CUMSUM.call(&[(&x).into(), 0.into()])?.to_vec::<i64>()?, [1, 3, 6]);
/// # Ok::<(), anydnn::Error>(())
/// ```
pub struct Operation {
    name: &'static str,
    found: OnceLock<Result<Entry>>,
}

struct Entry(*const sys::anydnn_op);

// SAFETY: the table is constant, and lasts until the process ends.
unsafe impl Send for Entry {}
unsafe impl Sync for Entry {}

// SAFETY, in all methods: each pointer is borrowed for the call, and comes with its count. The
// places for results may be `Option<Tensor>`, which is a handle or null.
impl Operation {
    /// The name is looked up at the first call.
    pub const fn named(name: &'static str) -> Self {
        Self { name, found: OnceLock::new() }
    }

    /// Gives the first output.
    pub fn call(&self, arguments: &[Argument]) -> Result<Tensor> {
        let [first] = self.outputs(arguments)?;
        first.ok_or_else(|| Error::invalid(format!("{} gives no tensor; use outputs()", self.name)))
    }

    /// Gives the first `N` outputs. An in-place operation has none.
    pub fn outputs<const N: usize>(&self, arguments: &[Argument]) -> Result<[Option<Tensor>; N]> {
        let values: Vec<_> = arguments.iter().map(Argument::raw).collect();
        let mut outputs = [const { None::<Tensor> }; N];
        unsafe {
            checked!(anydnn_call(
                self.raw()?,
                values.as_ptr(),
                values.len(),
                outputs.as_mut_ptr().cast(),
                N,
                ptr::null_mut(),
            ));
        }
        Ok(outputs)
    }

    /// For callers with a backward pass of their own: the gradient for the argument at `position`,
    /// from that of the call's first output. `outputs` holds what the gradient reads of the call's.
    /// [`Tensor::empty`] can stand in for an argument that it does not read.
    pub fn gradient(
        &self,
        position: usize,
        arguments: &[Argument],
        outputs: &[Option<&Tensor>],
        output_gradient: &Tensor,
    ) -> Result<Tensor> {
        let values: Vec<_> = arguments.iter().map(Argument::raw).collect();
        let needed: Vec<_> = (0..values.len()).map(|i| i == position).collect();
        let mut outputs: Vec<_> = outputs.iter().copied().map(Tensor::raw_or_null).collect();
        outputs.resize(outputs.len().max(1), ptr::null_mut());
        let mut output_gradients = vec![ptr::null_mut(); outputs.len()];
        output_gradients[0] = output_gradient.raw();
        let mut gradients = vec![None::<Tensor>; values.len()];
        unsafe {
            checked!(anydnn_backward(
                self.raw()?,
                values.as_ptr(),
                values.len(),
                needed.as_ptr(),
                outputs.as_ptr(),
                output_gradients.as_ptr(),
                outputs.len(),
                gradients.as_mut_ptr().cast(),
            ));
        }
        gradients.into_iter().nth(position).flatten().ok_or_else(|| {
            Error::invalid(format!("{} has no gradient for argument {position}", self.name))
        })
    }

    fn raw(&self) -> Result<*const sys::anydnn_op> {
        let find = || {
            let name = c_string(self.name)?;
            Ok(Entry(unsafe { result_of!(anydnn_op_find(name.as_ptr())) }))
        };
        self.found.get_or_init(find).as_ref().map(|entry| entry.0).map_err(Error::clone)
    }
}

/// The next key of the one generator. A random operation depends on its key alone.
pub fn random_key() -> Result<i64> {
    Ok(unsafe { result_of!(anydnn_random_key()) })
}

/// Restarts the generator.
pub fn manual_seed(seed: u64) -> Result<()> {
    unsafe { checked!(anydnn_set_random_state(seed, 0)) };
    Ok(())
}
