//! From a kernel's arguments to work on a device.

mod choice;
mod grid;
mod nearest;
mod progress;
mod report;
mod request;
mod tuner;
mod tuning;

use std::fmt;
use std::marker::PhantomData;

pub use grid::Grid;
pub use report::{Report, Resources};
use request::Request;

use crate::device::Device;
use crate::error::{Error, Result, fail};
use crate::kernel::{Argument, Entry, HasGrid, Kernel, Selection, Untuned};
use crate::queue::Tuning;
use crate::table::Variant;

/// The kernel `K` with its `N` arguments, as calling it by name gives it.
#[must_use = "a kernel does nothing until `.run(&device)`, `.launch(..)` or `.launch_with(..)`"]
pub struct Launch<'a, K, const N: usize> {
    arguments: [Argument<'a>; N],
    entry: &'static Entry,
    selection: Result<Selection>,
    kernel: PhantomData<K>,
}

impl<'a, K: Kernel, const N: usize> Launch<'a, K, N> {
    /// # Safety
    /// The entry must be one of `K`'s, and the arguments those of its signature for these types.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn new(arguments: [Argument<'a>; N], entry: &'static Entry) -> Self {
        let selection = Selection::new(K::table(), entry, &arguments);
        Self { arguments, entry, selection, kernel: PhantomData }
    }

    /// As [`launch_with`](Self::launch_with), on the grid that the kernel's attribute declares.
    #[inline]
    pub fn run(self, device: &Device) -> Result<()>
    where
        K: HasGrid,
    {
        self.request(device)?.launch(&|variant| self.meta(variant).__programs())
    }

    /// Runs one program for each point of the grid, a tuple of one to three sizes.
    ///
    /// Arguments that do not have the kernel's shapes or fail its `requires` are an error, and
    /// nothing runs.
    ///
    /// The first launch compiles the kernel, unless the cache has it. On a GPU it returns before the
    /// kernel has run, and a fault is reported by a read that depends on it or by
    /// [`Device::synchronize`]. If other code can read what an earlier fault spoiled, this launch is
    /// started and then returns that fault.
    #[inline]
    pub fn launch(self, device: &Device, grid: impl Grid) -> Result<()>
    where
        K: Untuned,
    {
        self.request(device)?.launch(&|_| grid.programs())
    }

    /// As [`launch`](Self::launch), with the grid as a function of the kernel's constants and its
    /// arguments' shapes. A tuned kernel tunes first if it must, which changes no argument.
    #[inline]
    pub fn launch_with<G: Grid>(self, device: &Device, grid: impl Fn(&K) -> G) -> Result<()> {
        self.request(device)?.launch(&self.grid_of(grid))
    }

    /// The variants among which the tuner chooses for these arguments; one if nothing is tuned.
    pub fn candidates(&self) -> Result<&'static [Variant]> {
        self.selection.clone().map(|selection| selection.candidates)
    }

    /// Takes one of the [`candidates`](Self::candidates) rather than tune.
    pub fn pin(self, variant: &Variant) -> Self {
        self.pin_where(|candidate| candidate == variant, &variant)
    }

    /// Takes the first candidate with these constants, `warps` or `stages` rather than tune.
    pub fn pin_config(self, config: &[(&str, usize)]) -> Self {
        let matches = |candidate: &Variant| {
            config.iter().all(|&(name, value)| candidate.constant(name) == Some(value))
        };
        self.pin_where(matches, &config)
    }

    /// Tunes if a launch would, but launches nothing, and lists the candidates with their times.
    pub fn tune<G: Grid>(&self, device: &Device, grid: impl Fn(&K) -> G) -> Result<Tuning> {
        self.request(device)?.tune(&self.grid_of(grid))
    }

    /// Says what a launch would run, and why. It compiles that, but neither tunes nor launches.
    pub fn report(&self, device: &Device) -> Result<Report> {
        let request = self.request(device)?;
        request.report(request.chooser())
    }

    /// As [`report`](Self::report), for a GPU of another architecture, given as 90 for `sm_90`.
    /// `device` holds the arguments, and may be the CPU. Nothing is compiled, so there are no
    /// [`resources`](Report::resources).
    pub fn report_for(&self, device: &Device, arch: u32) -> Result<Report> {
        self.request(device)?.report_for(arch)
    }

    fn pin_where(mut self, matches: impl Fn(&Variant) -> bool, wanted: &dyn fmt::Debug) -> Self {
        self.selection = self.selection.and_then(|Selection { candidates, group, key }| {
            let Some(pinned) = candidates.iter().find(|candidate| matches(candidate)) else {
                fail!(
                    NoVariant,
                    "{wanted:?} is no candidate for these arguments; pin one of {candidates:?}{}",
                    candidates[0].left_out_lines()
                );
            };
            Ok(Selection { candidates: std::slice::from_ref(pinned), group, key })
        });
        self
    }

    #[inline]
    fn request<'r>(&'r self, device: &'r Device) -> Result<Request<'r>> {
        let selection = *self.selection.as_ref().map_err(Error::clone)?;
        Request::new(device, K::table(), self.entry, selection, &self.arguments)
    }

    #[inline]
    fn grid_of<G: Grid>(&self, grid: impl Fn(&K) -> G) -> impl Fn(&Variant) -> Result<[usize; 3]> {
        move |variant| grid(&self.meta(variant)).programs()
    }

    #[inline]
    fn meta(&self, variant: &Variant) -> K {
        K::meta(variant.constants, &self.arguments)
    }
}

impl<K: Kernel, const N: usize> fmt::Debug for Launch<'_, K, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch of `{}`", K::table().name)
    }
}
