"""What a failing call raises. The message names the operation and the offending value."""


class Error(Exception):
    """The base of the library's errors."""


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, type, option or name."""


class IndexOutOfRangeError(Error, IndexError):
    """An index outside a tensor. One that a tensor held is raised at the next wait."""


class OutOfMemoryError(Error, MemoryError):
    """The device lacks memory. Tensors that the failed work did not write keep their values."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond this device or a stated limit."""


class DeviceError(Error, RuntimeError):
    """The driver failed."""


class FileError(Error, OSError):
    """A file is missing, malformed or cannot be written."""


class InternalError(Error, RuntimeError):
    """A fault in anydnn."""


# By their anydnn_status.
BY_STATUS = {
    1: InvalidArgumentError,
    2: IndexOutOfRangeError,
    3: OutOfMemoryError,
    4: UnsupportedError,
    5: DeviceError,
    6: FileError,
    7: InternalError,
}
