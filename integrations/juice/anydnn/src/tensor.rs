use std::fmt;
use std::ptr::{self, NonNull};

use crate::library::{checked, library, result_of};
use crate::{Device, Error, ErrorKind, Result, sys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum DType {
    Bool = sys::ANYDNN_BOOL,
    UInt8 = sys::ANYDNN_UINT8,
    Int8 = sys::ANYDNN_INT8,
    Int16 = sys::ANYDNN_INT16,
    Int32 = sys::ANYDNN_INT32,
    Int64 = sys::ANYDNN_INT64,
    Float16 = sys::ANYDNN_FLOAT16,
    BFloat16 = sys::ANYDNN_BFLOAT16,
    Float32 = sys::ANYDNN_FLOAT32,
    Float64 = sys::ANYDNN_FLOAT64,
}

impl DType {
    fn from_raw(raw: sys::anydnn_dtype) -> Self {
        use DType::*;
        [Bool, UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64][raw as usize]
    }
}

/// A number that tensors are made from and read into. Reach the other types with `cast`.
///
/// # Safety
/// It has the size of `DTYPE`, no padding, and a value for every pattern of bits.
pub unsafe trait Element: Copy + Default {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($number:ty => $dtype:ident),*) => {
        $(unsafe impl Element for $number {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}
elements!(u8 => UInt8, i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64);
elements!(f32 => Float32, f64 => Float64);

/// An n-dimensional array on a device. `clone` gives a second handle to the same elements, and
/// views share them too. A write may thus come through any of them, so tensors stay on one thread.
#[repr(transparent)]
pub struct Tensor(NonNull<sys::anydnn_tensor>);

fn sizes(info: &sys::anydnn_tensor_info) -> &[i64] {
    &info.shape[..info.rank as usize]
}

// SAFETY, in all methods: the handle is valid until `drop`, and the library checks every size.
impl Tensor {
    /// Copies values in row-major order.
    pub fn from_slice<T: Element>(values: &[T], shape: &[i64], device: Device) -> Result<Self> {
        let (data, bytes, dtype) = (values.as_ptr().cast(), size_of_val(values), T::DTYPE as i32);
        let (sizes, rank) = (shape.as_ptr(), shape.len());
        unsafe {
            Self::given(result_of!(anydnn_tensor_from_host(
                data, bytes, sizes, rank, dtype, device.0
            )))
        }
    }

    /// Waits for the values, and copies them out in row-major order, cast to `T`.
    pub fn read_into<T: Element>(&self, values: &mut [T]) -> Result<()> {
        let (bytes, data) = (size_of_val(values), values.as_mut_ptr().cast());
        unsafe { checked!(anydnn_tensor_read(self.raw(), T::DTYPE as i32, data, bytes)) };
        Ok(())
    }

    /// As [`read_into`](Self::read_into), with a new vector.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let (mut values, count) = (Vec::new(), self.element_count());
        values.try_reserve_exact(count).map_err(|_| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {self:?}"))
        })?;
        values.resize(count, T::default());
        self.read_into(&mut values)?;
        Ok(values)
    }

    pub fn shape(&self) -> Vec<i64> {
        sizes(&self.info()).to_vec()
    }

    pub fn has_shape(&self, shape: &[i64]) -> bool {
        sizes(&self.info()) == shape
    }

    pub fn element_count(&self) -> usize {
        sizes(&self.info()).iter().product::<i64>() as usize
    }

    pub fn dtype(&self) -> DType {
        DType::from_raw(self.info().dtype)
    }

    pub fn device(&self) -> Device {
        Device(self.info().device)
    }

    fn info(&self) -> sys::anydnn_tensor_info {
        let describe = || Ok::<_, Error>(unsafe { result_of!(anydnn_tensor_describe(self.raw())) });
        describe().expect("a live tensor has a description")
    }

    pub(crate) fn raw(&self) -> *mut sys::anydnn_tensor {
        self.0.as_ptr()
    }

    pub(crate) fn raw_or_null(tensor: Option<&Self>) -> *mut sys::anydnn_tensor {
        tensor.map_or(ptr::null_mut(), Self::raw)
    }

    /// # Safety
    /// `raw` is null, or a handle that the caller owns.
    pub(crate) unsafe fn adopt(raw: *mut sys::anydnn_tensor) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// As `adopt`, for a result that must exist.
    pub(crate) unsafe fn given(raw: *mut sys::anydnn_tensor) -> Result<Self> {
        unsafe { Self::adopt(raw) }.ok_or_else(|| Error::invalid("the call gives no tensor"))
    }

    /// # Safety
    /// `raw` is a live handle.
    pub(crate) unsafe fn retain(raw: *const sys::anydnn_tensor) -> Result<Self> {
        unsafe { Self::given(result_of!(anydnn_tensor_retain(raw))) }
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        unsafe { Self::retain(self.raw()) }.expect("a live tensor can be retained")
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            unsafe { library.anydnn_tensor_release(self.raw()) }
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Tensor({:?}, {:?}, {:?})", self.shape(), self.dtype(), self.device())
    }
}
