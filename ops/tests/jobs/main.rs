//! Each job against `f64`, on every device.

#[cfg(all(feature = "attention", feature = "backward"))]
mod attention;
mod compilation;
#[cfg(feature = "convolution")]
mod convolution;
#[cfg(feature = "rows")]
mod paged;
#[cfg(all(feature = "products", feature = "rows"))]
mod products;
#[cfg(all(feature = "quantised", feature = "rows"))]
mod quantised;
#[cfg(feature = "quantised")]
mod rounding;
#[cfg(all(feature = "rows", feature = "backward"))]
mod rows;
#[cfg(feature = "sampling")]
mod sampling;
mod support;
