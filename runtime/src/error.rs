//! The one error type.

use std::fmt;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do about it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<(&'static str, u32)>,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No NVIDIA driver is installed.
    NoDriver,
    /// The driver has no such GPU.
    NoDevice,
    /// A kernel is not in the cache, and NVRTC cannot be found or does not suit the driver.
    NoNvrtc,
    /// NVRTC refused a kernel.
    Compile,
    /// The device has too little free memory.
    OutOfMemory,
    /// A shape, stride, axis or range does not suit the memory that it describes.
    InvalidView,
    /// A launch's arguments do not have the kernel's `#[shape]`s, or fail its `requires`.
    InvalidArgument,
    /// An axis of the grid is too long, or cannot be computed.
    InvalidGrid,
    /// An environment variable or a name passed to the runtime has a value that means nothing.
    InvalidSetting,
    /// Memory or an event belongs to another device.
    WrongDevice,
    /// The kernel has no variant for these sizes, or not the one that was pinned.
    NoVariant,
    /// The device lacks something that is needed, such as shared memory, an architecture or a
    /// recent enough driver.
    Unsupported,
    /// A graph cannot record this.
    Capture,
    /// The disk cache cannot be filled ahead of time. At other times its failures are only logged.
    Cache,
    /// The driver reported some other failure.
    Driver,
    /// A kernel reached outside an argument or a tile.
    OutOfBounds,
    /// A kernel divided an integer by zero.
    DivisionByZero,
    /// A kernel failed an `assert!` or reached a `panic!`.
    Assertion,
    /// The CPU device saw two programs touch one element in no order, one of them writing.
    Race,
}

impl Error {
    /// An error of your own, for a library that checks more than its kernels declare.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), location: None }))
    }

    /// Something that a kernel did wrong.
    #[cold]
    pub(crate) fn fault(
        kind: ErrorKind,
        kernel: &str,
        (file, line): (&'static str, u32),
        what: &str,
    ) -> Self {
        let message = format!("kernel `{kernel}` failed at {file}:{line}: {what}");
        Self(Box::new(Details { kind, message, location: Some((file, line)) }))
    }

    /// The same error, with one more sentence.
    pub(crate) fn with_note(&self, note: &str) -> Self {
        let message = format!("{}. {note}", self.0.message.trim_end_matches('.'));
        Self(Box::new(Details { message, ..*self.0 }))
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and line, if this is a fault inside a kernel.
    pub fn location(&self) -> Option<(&str, u32)> {
        self.0.location
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Readable, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.0.message, self.0.kind)
    }
}

impl std::error::Error for Error {}

impl From<DriverError> for Error {
    #[cold]
    fn from(DriverError(code): DriverError) -> Self {
        // Formatting the code alone calls no driver function, which cudarc might fail to load.
        match code {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::new(
                ErrorKind::OutOfMemory,
                "the GPU is out of memory; drop buffers, or stop other programs that use it",
            ),
            _ => Self::new(ErrorKind::Driver, format!("the CUDA driver reported {code:?}")),
        }
    }
}

/// Returns an [`Error`] of the named kind with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use fail;
