//! What the tests of tile-kernel share: the devices that they run on, one of them an emulator.

pub mod devices;
pub mod emulator;
pub mod library;
