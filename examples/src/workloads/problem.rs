//! Outputs, and the launches that try to fill them.

use tile_kernel::prelude::*;
use tile_kernel::{Grid, Kernel, Launch, Variant, ViewMut};

use super::{Checked, Choice, Expected, Judge, Outcome, Output, Solution, Work};

/// One [`Output`] or a pair, and the work that goes into them.
pub struct Problem<'a, O> {
    judge: &'a dyn Judge,
    work: Work,
    outputs: O,
    is_in_place: bool,
}

impl<'a, T: Element, const RANK: usize> Problem<'a, Output<'a, T, RANK>> {
    /// Allocates one output.
    pub fn new(
        judge: &'a dyn Judge,
        shape: [usize; RANK],
        work: Work,
        expected: Expected<'a>,
    ) -> Outcome<Self> {
        Ok(Self::of(judge, work, Output::new(judge.device(), shape, expected)?))
    }

    /// Hands the judge a solution. `launch` makes its first launch through the [`Config`].
    pub fn solve(
        &mut self,
        name: &str,
        mut launch: impl FnMut(&mut Config<'_>, ViewMut<'_, T, RANK>) -> Outcome,
    ) -> Outcome {
        self.solve_all(name, |config, output| launch(config, output.view()?))
    }
}

impl<'a, O: Checked> Problem<'a, O> {
    /// Takes outputs that exist.
    pub fn of(judge: &'a dyn Judge, work: Work, outputs: O) -> Self {
        Self { judge, work, outputs, is_in_place: false }
    }

    /// Says that solutions also read the outputs.
    pub fn in_place(self) -> Self {
        Self { is_in_place: true, ..self }
    }

    /// As [`solve`](Problem::solve), for any outputs.
    pub fn solve_all(
        &mut self,
        name: &str,
        launch: impl FnMut(&mut Config<'_>, &mut O) -> Outcome,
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
    choice: Option<Choice>,
    candidates: &'static [Variant],
}

impl Config<'_> {
    /// As [`Launch::launch_with`], in that config.
    pub fn launch<K: Kernel, G: Grid, const N: usize>(
        &mut self,
        launch: Launch<'_, K, N>,
        grid: fn(&K) -> G,
    ) -> Outcome {
        let Some(choice) = self.choice else {
            self.candidates = launch.candidates()?;
            return Err("only the candidates were wanted".into());
        };
        let launch = match choice {
            Choice::Pinned(variant) => launch.pin(variant),
            Choice::Tuned => launch,
        };
        Ok(launch.launch_with(self.device, grid)?)
    }
}

struct Attempt<'p, 'a, O, F> {
    problem: &'p mut Problem<'a, O>,
    launch: F,
}

impl<O: Checked, F: FnMut(&mut Config<'_>, &mut O) -> Outcome> Solution for Attempt<'_, '_, O, F> {
    fn configs(&mut self) -> Outcome<Vec<&'static Variant>> {
        let device = self.problem.judge.device();
        let mut config = Config { device, choice: None, candidates: &[] };
        let outcome = (self.launch)(&mut config, &mut self.problem.outputs);
        if config.candidates.is_empty() {
            outcome?;
        }
        let fits = |variant: &&Variant| {
            let (Some(arch), Some(room)) = (device.arch(), device.shared_memory()) else {
                return true;
            };
            let usable = variant.lowerings().iter().filter(|lowering| lowering.runs_on(arch));
            usable.map(|lowering| lowering.shared_bytes()).max().is_some_and(|most| most <= room)
        };
        Ok(config.candidates.iter().filter(fits).collect())
    }

    fn is_in_place(&self) -> bool {
        self.problem.is_in_place
    }

    fn reset(&mut self) -> Outcome {
        self.problem.outputs.reset()
    }

    fn run(&mut self, choice: Choice) -> Outcome {
        let device = self.problem.judge.device();
        let mut config = Config { device, choice: Some(choice), candidates: &[] };
        (self.launch)(&mut config, &mut self.problem.outputs)
    }

    fn check(&self) -> Outcome<f64> {
        self.problem.outputs.check()
    }
}
