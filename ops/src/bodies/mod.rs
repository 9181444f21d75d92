//! The loops of the library's attention and matrix products, for kernels of your own. Closures say
//! what differs, and are inlined.

pub(crate) mod attention;
pub mod mean_square;
mod product;
pub(crate) mod softmax;
pub mod tile_order;

#[cfg(feature = "kernels")]
pub(crate) use attention::attend_unchecked;
pub use attention::{attend, causal, unmasked};
pub use product::{multiply, sum_of_products};
