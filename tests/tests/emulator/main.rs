//! The emulator against small kernels in CUDA C: faulty ones that it must refuse in every order of
//! threads, and their mended twins, which it must run.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::ffi::c_void;

use tile_kernel::__private::{EmulatedMemory, HEADERS};
use tile_kernel_tests::emulator::{Kernel, Launch, Source};

const WORDS: usize = 256;

#[repr(C, align(16))]
struct Memory([u32; WORDS]);

/// Runs `body` in one block of 64 threads with 1 KiB of shared memory, and gives `y`. There `t` is
/// the thread, `x[i]` is `i`, and `y` starts as zeros.
fn run(body: &str, seed: u64) -> Result<Vec<u32>, String> {
    run_blocks(1, 64, 1024, body, seed)
}

/// Two blocks are a cluster.
fn run_blocks(
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
    body: &str,
    seed: u64,
) -> Result<Vec<u32>, String> {
    let start =
        if body.contains("follow_earlier_launch") { "" } else { "follow_earlier_launch();" };
    let text = format!(
        "using namespace tk;
        u32 get(const u32* at) {{ return load(at, true, repeat<1>(0u))[0]; }}
        void put(u32* at, u32 value) {{ store(at, true, repeat<1>(value)); }}
        u32 peek(i32 word) {{ return read_shared<u32>(4 * word)[0]; }}
        void poke(i32 word, u32 value) {{ write_shared(4 * word, repeat<1>(value)); }}
        void fetch(i32 t, const u32* x) {{ copy_async<16>(16 * t, x + 4 * t, 16); }}
        extern \"C\" __global__ void probe(u32* x, u32* y) {{
          const i32 t = thread_id();
          {start}
          #line 1 \"probe.rs\"
          {body}
        }}"
    );
    let headers: Vec<_> = HEADERS.iter().collect();
    let source = Source { headers: &headers, defines: &[], text: &text, entry: "probe", arch: 90 };
    let (mut x, mut y) = (Memory(std::array::from_fn(|i| i as u32)), Memory([0; WORDS]));
    let mut pointers = [x.0.as_mut_ptr(), y.0.as_mut_ptr()];
    let memory = [("x", 0), ("y", 1)].map(|(name, i)| {
        let start = pointers[i].expose_provenance();
        EmulatedMemory { name, range: start..start + 4 * WORDS, writable: name == "y" }
    });
    let parameters = pointers.each_mut().map(|at| std::ptr::from_mut(at).cast::<c_void>());
    let launch = Launch {
        grid: [blocks, 1, 1],
        in_pairs: blocks == 2,
        threads,
        shared_bytes,
        parameters: &parameters,
        memory: &memory,
        seed,
    };
    // SAFETY: the kernel takes two pointers, and reaches `x` and `y` only through the wrappers.
    unsafe { Kernel::build(&source)?.run(&launch) }?;
    Ok(y.0.to_vec())
}

/// Each body must fail with a message that starts with one of the texts.
macro_rules! refused {
    ($run:ident; $($name:ident: $body:literal => $($message:literal)|+;)+) => {$(
        #[test]
        fn $name() {
            for seed in 0..3 {
                let error = $run($body, seed).expect_err("the kernel is faulty");
                assert!($(error.starts_with($message))||+, "with seed {seed}: {error}");
            }
        }
    )+};
}

/// Each body must leave `y[t]` equal to the function of `t`.
macro_rules! accepted {
    ($run:ident; $($name:ident: $body:literal => $expected:expr;)+) => {$(
        #[test]
        fn $name() {
            let expected: Vec<u32> = (0..64).map($expected).collect();
            for seed in 0..3 {
                let y = $run($body, seed).unwrap_or_else(|error| panic!("{error}"));
                assert_eq!(y[..64], expected, "with seed {seed}");
            }
        }
    )+};
}

mod cluster;
mod hopper;
mod portable;
