//! What the functions check before their first launch.

use tile_kernel::Error;

/// Returns an error that names the function, unless the condition holds.
macro_rules! require {
    ($function:expr, $condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::check::refusal($function, format_args!($($message)+)));
        }
    };
}
pub(crate) use require;

#[cold]
pub(crate) fn refusal(function: &str, message: std::fmt::Arguments<'_>) -> Error {
    Error::new(tile_kernel::ErrorKind::InvalidArgument, format!("`{function}` {message}"))
}

/// Requires each named argument to have the shape that the others call for.
pub(crate) fn shapes<const RANK: usize>(
    function: &str,
    expected: [usize; RANK],
    arguments: &[(&str, [usize; RANK])],
) -> Result<(), Error> {
    for (name, shape) in arguments {
        require!(
            function,
            *shape == expected,
            "needs the shape {expected:?} for `{name}`, to match its other arguments, but has {shape:?}"
        );
    }
    Ok(())
}
