//! The loops of the library's attention and matrix products, for kernels of your own. Closures say
//! what differs, and are inlined.

#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "products")]
mod product;

#[cfg(feature = "attention")]
pub(crate) use attention::attend_unchecked;
#[cfg(feature = "attention")]
pub use attention::{attend, causal, unmasked};
#[cfg(feature = "products")]
pub use product::{multiply, sum_of_products};
