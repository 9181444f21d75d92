//! The back end of tile-kernel: tile IR in, CUDA C out.

mod headers;
pub mod ir;
pub mod output;

pub use output::{Error, Header, Lowering, Need};

pub use headers::HEADERS;

/// Lowers one variant. The launcher takes the first lowering that the card and the arguments
/// allow; the last one needs nothing of the arguments.
pub fn compile(kernel: &ir::Kernel) -> Result<Vec<Lowering>, Error> {
    Ok(vec![Lowering {
        name: "general",
        entry: kernel.name.clone(),
        cuda: "#error no __global__ function: the passes are not written".to_owned(),
        headers: headers::needed_by(""),
        needs: Vec::new(),
        min_arch: 80,
        arch_specific: false,
        threads: 32,
        shared_bytes: 0,
        shared_users: String::new(),
        fuses: false,
        faults: Vec::new(),
    }])
}

/// As [`compile`], and shows `observe` the name and the IR of each stage.
pub fn compile_observed(
    kernel: &ir::Kernel,
    observe: &mut dyn FnMut(&str, &str),
) -> Result<Vec<Lowering>, Error> {
    observe("input", &format!("{kernel:#?}"));
    compile(kernel)
}
