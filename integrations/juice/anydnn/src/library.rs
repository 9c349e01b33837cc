//! The shared library. It is opened by its path, since Cargo cannot pass a search path from a
//! dependency to the program that uses it.

use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;

use crate::{Error, ErrorKind, Result, sys};

static LIBRARY: LazyLock<Result<sys::Library>> = LazyLock::new(|| {
    let path = std::env::var_os("ANYDNN_LIBRARY").unwrap_or(env!("ANYDNN_DEFAULT_LIBRARY").into());
    let fail = |reason: String| {
        let advice = "set ANYDNN_LIBRARY to the path of this release's libanydnn.so";
        Error::new(ErrorKind::Io, format!("cannot use {path:?}: {reason}; {advice}"))
    };
    // SAFETY: the declarations are generated from the header, whose version is checked next.
    let library = unsafe { sys::Library::new(&path) }.map_err(|error| fail(error.to_string()))?;
    match unsafe { library.anydnn_abi_version() } {
        version if version as u32 == sys::ANYDNN_ABI_VERSION => Ok(library),
        version => Err(fail(format!("its ABI is {version}, not {}", sys::ANYDNN_ABI_VERSION))),
    }
});

pub fn library() -> Result<&'static sys::Library> {
    LIBRARY.as_ref().map_err(Error::clone)
}

/// Calls a function that returns a status. The caller vouches for the arguments.
macro_rules! checked {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::error::check($crate::library::library()?.$function($($argument),*))?
    };
}
pub(crate) use checked;

/// Calls a function whose last parameter receives its result, which must be valid as zero bytes.
macro_rules! result_of {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = std::mem::zeroed();
        $crate::library::checked!($function($($argument,)* &mut result));
        result
    }};
}
pub(crate) use result_of;

pub fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    CString::new(text.as_ref()).map_err(|_| {
        Error::invalid(format!("{:?} holds a NUL", String::from_utf8_lossy(text.as_ref())))
    })
}

/// # Safety
/// `text` is a C string.
pub unsafe fn string(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `first` points to `count` items that outlive the result. For no items it may be null.
pub unsafe fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
