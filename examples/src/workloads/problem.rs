//! An output with guard values round it, and the launches that try to fill it.

use rayon::prelude::*;
use tile_kernel::__private::Kernel;
use tile_kernel::prelude::*;
use tile_kernel::{Grid, Launch, Variant, ViewMut};

use super::{Expected, Judge, Outcome, Solution, Work};

/// Elements on each side of the output: enough to keep the alignment of a new allocation.
const GUARD_LEN: usize = 256;
const GUARD_VALUE: f32 = -1234.0;

/// An output of `T` with `RANK` axes, and what it should hold.
pub struct Problem<'a, T: Element, const RANK: usize> {
    judge: &'a dyn Judge,
    shape: [usize; RANK],
    work: Work,
    expected: Expected<'a>,
    guarded: Buffer<T>,
    poisoned: Buffer<T>,
}

impl<'a, T: Element, const RANK: usize> Problem<'a, T, RANK> {
    /// Allocates the output.
    pub fn new(
        judge: &'a dyn Judge,
        shape: [usize; RANK],
        work: Work,
        expected: Expected<'a>,
    ) -> Outcome<Self> {
        let inside = GUARD_LEN..GUARD_LEN + shape.iter().product::<usize>();
        let (poison, guard) = (f32::NAN.cast::<T>(), GUARD_VALUE.cast::<T>());
        let all = (0..inside.end + GUARD_LEN).into_par_iter();
        let values: Vec<T> =
            all.map(|i| if inside.contains(&i) { poison } else { guard }).collect();
        let (poisoned, guarded) =
            (judge.device().upload(&values)?, judge.device().zeros(values.len())?);
        Ok(Self { judge, shape, work, expected, guarded, poisoned })
    }

    /// Hands the judge a solution. `launch` makes its first launch through the [`Config`].
    pub fn solve(
        &mut self,
        name: &str,
        launch: impl FnMut(&mut Config<'_>, ViewMut<'_, T, RANK>) -> Outcome,
    ) -> Outcome {
        let (judge, work) = (self.judge, self.work);
        judge.judge(name, work, &mut Attempt { problem: self, launch })
    }
}

/// Launches a tuned kernel in the config that is on trial.
#[derive(Debug)]
pub struct Config<'a> {
    device: &'a Device,
    /// `None` while the candidates are being asked for.
    pinned: Option<&'static Variant>,
    candidates: &'static [Variant],
}

impl Config<'_> {
    /// As [`Launch::launch_with`], but with no tuning.
    pub fn launch<K: Kernel, G: Grid, const N: usize>(
        &mut self,
        launch: Launch<'_, K, N>,
        grid: fn(&K) -> G,
    ) -> Outcome {
        let Some(variant) = self.pinned else {
            self.candidates = launch.candidates()?;
            return Err("only the candidates were wanted".into());
        };
        Ok(launch.pin(variant).launch_with(self.device, grid)?)
    }
}

struct Attempt<'p, 'a, T: Element, F, const RANK: usize> {
    problem: &'p mut Problem<'a, T, RANK>,
    launch: F,
}

impl<T: Element, F, const RANK: usize> Attempt<'_, '_, T, F, RANK>
where
    F: FnMut(&mut Config<'_>, ViewMut<'_, T, RANK>) -> Outcome,
{
    fn launch(&mut self, config: &mut Config<'_>) -> Outcome {
        let Problem { guarded, shape, .. } = self.problem;
        let out = guarded.slice_mut(GUARD_LEN..guarded.len() - GUARD_LEN)?;
        (self.launch)(config, out.reshape(*shape)?)
    }
}

impl<T: Element, F, const RANK: usize> Solution for Attempt<'_, '_, T, F, RANK>
where
    F: FnMut(&mut Config<'_>, ViewMut<'_, T, RANK>) -> Outcome,
{
    fn configs(&mut self) -> Outcome<Vec<&'static Variant>> {
        let device = self.problem.judge.device();
        let mut config = Config { device, pinned: None, candidates: &[] };
        let outcome = self.launch(&mut config);
        if config.candidates.is_empty() {
            outcome?;
        }
        let fits = |variant: &&Variant| {
            let (Some(arch), Some(room)) = (device.arch(), device.shared_memory()) else {
                return true;
            };
            variant.lowerings().iter().all(|l| !l.runs_on(arch) || l.shared_bytes() <= room)
        };
        Ok(config.candidates.iter().filter(fits).collect())
    }

    fn poison(&mut self) -> Outcome {
        let Problem { judge, poisoned, guarded, .. } = self.problem;
        Ok(judge.device().copy(&*poisoned, guarded)?)
    }

    fn run(&mut self, variant: &'static Variant) -> Outcome {
        let device = self.problem.judge.device();
        self.launch(&mut Config { device, pinned: Some(variant), candidates: &[] })
    }

    fn check(&self) -> Outcome<f64> {
        let guarded = self.problem.guarded.to_vec()?;
        let (before, rest) = guarded.split_at(GUARD_LEN);
        let (out, after) = rest.split_at(rest.len() - GUARD_LEN);
        if before.iter().chain(after).any(|&value| value != GUARD_VALUE.cast()) {
            return Err("a value beside the output was overwritten".into());
        }
        self.problem.expected.compare(out)
    }
}
