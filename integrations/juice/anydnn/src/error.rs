use std::fmt;

use crate::library::{library, string};
use crate::sys;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A wrong shape, type, option or name.
    InvalidArgument,
    IndexOutOfRange,
    OutOfMemory,
    /// Valid, but beyond this device or a stated limit.
    Unsupported,
    /// The driver failed.
    Device,
    /// A file is missing, malformed or cannot be written.
    Io,
    /// A fault in anydnn.
    Internal,
}

/// Its message names the operation and the offending value.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Users read this form in the message of an `unwrap`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

/// The message of the library's latest failure on this thread.
pub fn last_error() -> String {
    match library() {
        // SAFETY: never null, and copied before the next call.
        Ok(library) => unsafe { string(library.anydnn_last_error()) },
        Err(error) => error.message,
    }
}

pub(crate) fn check(status: sys::anydnn_status) -> Result<()> {
    let kind = match status as u32 {
        sys::ANYDNN_OK => return Ok(()),
        sys::ANYDNN_INVALID_ARGUMENT => ErrorKind::InvalidArgument,
        sys::ANYDNN_INDEX_OUT_OF_RANGE => ErrorKind::IndexOutOfRange,
        sys::ANYDNN_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        sys::ANYDNN_UNSUPPORTED => ErrorKind::Unsupported,
        sys::ANYDNN_DEVICE_ERROR => ErrorKind::Device,
        sys::ANYDNN_IO_ERROR => ErrorKind::Io,
        _ => ErrorKind::Internal,
    };
    Err(Error::new(kind, last_error()))
}
