//! The search. Candidates run on copies of the `&mut` arguments, so whatever they do, and wherever
//! the search stops, the real ones are never written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::choice::Chooser;
use super::progress::Progress;
use super::request::Request;
use crate::device::{Dispatch, Stopwatch, Timing, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::Argument;
use crate::queue::{Allocation, Alternative, Candidate, Outcome, Owner, Tuning};
use crate::sync::{cores, map_on_threads};
use crate::table::Variant;

/// For each round, how many times slower than the best a candidate must be to leave the race. The
/// first sample includes loading the code, so it decides only gross cases.
const ABANDON: [f64; 4] = [10.0, 2.0, 1.5, 1.25];
const MOST_ROUNDS: usize = 21;
/// After the rounds above, the time that may go on each candidate still in the race.
const BUDGET: Duration = Duration::from_millis(30);
/// A difference below this may be the host's, so it abandons nothing.
const NOISE: Duration = Duration::from_micros(5);
const FIRST_RUN_NOISE: Duration = Duration::from_millis(20);
/// A copy keeps its argument's offset from such a boundary, which speed and lowerings depend on.
const ALIGNMENT: u64 = 256;

enum State {
    Racing(Dispatch),
    Abandoned,
    Dropped(Error),
}

struct Runner {
    variant: &'static Variant,
    alternative: Option<Alternative>,
    state: State,
    samples: Vec<Duration>,
}

/// What is to be run, and on which grid.
type Entry = (&'static Variant, Option<Alternative>, Result<Option<[u32; 3]>>);

/// Races the candidates, and then the best against its alternatives.
pub(super) fn search(
    request: &Request<'_>,
    chooser: Chooser<'_>,
    grids: Vec<Result<Option<[u32; 3]>>>,
) -> Result<Tuning> {
    let progress = Progress::new(request.table.name);
    let run = |entries: Vec<Entry>| {
        let mut runners = load(request, chooser, &entries, &progress)?;
        if runners.iter().filter(|runner| runner.is_racing()).count() > 1 {
            race(request, &mut runners, &progress)?;
        }
        Ok::<_, Error>(runners)
    };
    let entries = request.candidates.iter().zip(grids).map(|(variant, grid)| (variant, None, grid));
    let runners = run(entries.collect())?;
    let best = winner(&runners)?;

    let mut rematch = Vec::new();
    if let State::Racing(Dispatch { program, programs, .. }) = best.state {
        let ways = [None]
            .into_iter()
            .chain(chooser.alternatives(best.variant, program.lowering).into_iter().map(Some));
        rematch = run(ways.map(|way| (best.variant, way, Ok(Some(programs)))).collect())?;
    }
    let candidate =
        |runner: &Runner| Candidate { variant: runner.variant, outcome: runner.outcome() };
    Ok(Tuning {
        best: best.variant,
        candidates: runners.iter().map(candidate).collect(),
        alternative: winner(&rematch).ok().and_then(|runner| runner.alternative),
        alternatives: rematch
            .iter()
            .filter_map(|runner| Some((runner.alternative?, runner.outcome())))
            .collect(),
    })
}

fn winner(runners: &[Runner]) -> Result<&Runner> {
    let fastest =
        runners.iter().filter(|runner| runner.is_racing()).min_by_key(|runner| runner.median());
    let abandoned = runners.iter().filter(|runner| runner.error().is_none());
    fastest.or_else(|| abandoned.min_by_key(|runner| runner.fastest())).ok_or_else(|| {
        // That a candidate faulted or did not compile says more than that another did not fit.
        let errors = runners.iter().filter_map(Runner::error);
        let error = errors.min_by_key(|error| error.kind() == ErrorKind::Unsupported).cloned();
        error.unwrap_or_else(|| Error::new(ErrorKind::NoVariant, "no candidates"))
    })
}

/// Compiles the entries in parallel. An error that is not one entry's ends the search.
fn load(
    request: &Request<'_>,
    chooser: Chooser<'_>,
    entries: &[Entry],
    progress: &Progress,
) -> Result<Vec<Runner>> {
    let loaded = AtomicUsize::new(0);
    let load_one = |&(variant, alternative, ref grid): &Entry| {
        let unfit = || Error::new(ErrorKind::Unsupported, chooser.why_none(variant));
        let empty = || Error::new(ErrorKind::InvalidGrid, "its grid is empty");
        let (lowering, programs) =
            (chooser.choose_for(variant, alternative).ok_or_else(unfit)?, grid.clone()?);
        let programs = programs.ok_or_else(empty)?;
        let program = *chooser.card.program(lowering, request.flags)?;
        let done = loaded.fetch_add(1, Ordering::Relaxed) + 1;
        progress.show(format_args!("compiled {done} of {}", entries.len()));
        Ok(Dispatch { program, programs, alternative })
    };
    // Idle cores compile what a rematch may want, which reports any error.
    let rivals = entries.iter().filter_map(|entry| chooser.portable_rival(entry.0));
    let rivals = rivals.take(cores().saturating_sub(entries.len())).map(Err);
    let jobs: Vec<_> = entries.iter().map(Ok).chain(rivals).collect();
    let dispatches = map_on_threads(&jobs, |job| match job {
        Ok(entry) => Some(load_one(entry)),
        Err(rival) => {
            _ = chooser.card.program(rival, request.flags);
            None
        }
    });
    let runner = |(dispatch, &(variant, alternative, _)): (Result<Dispatch>, &Entry)| {
        let state = match dispatch {
            Ok(dispatch) => State::Racing(dispatch),
            Err(error) => match error.kind() {
                ErrorKind::Unsupported | ErrorKind::InvalidGrid | ErrorKind::Compile => {
                    State::Dropped(error)
                }
                // A program that ships without NVRTC need not have every alternative.
                ErrorKind::NoNvrtc if alternative.is_some() => State::Dropped(error),
                _ => return Err(error),
            },
        };
        Ok(Runner { variant, alternative, state, samples: Vec::new() })
    };
    dispatches.into_iter().flatten().zip(entries).map(runner).collect()
}

/// Times the candidates in turns, so that a change of clocks is fair to all.
fn race(request: &Request<'_>, runners: &mut [Runner], progress: &Progress) -> Result<()> {
    let device = request.device;
    let copies = allocate_copies(request)?;
    let (mut arguments, mut refills) = (request.arguments.to_vec(), Vec::new());
    for (argument, copy) in arguments.iter_mut().zip(&copies) {
        if let Some(copy) = copy {
            let original = *argument;
            let address = copy.address + original.address() % ALIGNMENT;
            *argument = original.moved(address, Owner::Buffer(copy));
            refills.push([original, *argument]);
        }
    }

    let mut stopwatch = Stopwatch::new(device)?;
    let (count, mut refining) = (runners.len(), Instant::now());
    for round in 0..MOST_ROUNDS {
        for (position, runner) in runners.iter_mut().enumerate() {
            let State::Racing(dispatch) = runner.state else { continue };
            progress.show(format_args!("round {}, timing {} of {count}", round + 1, position + 1));
            // SAFETY: each copy has room for its argument's span at the same alignment, so the
            // arguments still suit the lowering, and all are within the device's reach.
            let time = unsafe {
                refills.iter().try_for_each(|pair| device.submit(&Work::Copy, pair))?;
                stopwatch.sample(|| device.submit(&Work::Trial(dispatch), &arguments))?
            };
            runner.samples.push(time);
            match device.queue.finish_trial() {
                Err(fault) if fault.location().is_some() => {
                    log::warn!("dropping {:?}: {fault}", runner.variant);
                    runner.state = State::Dropped(fault);
                }
                finished => finished?,
            }
        }
        let left = abandon_slow(runners, round);
        if round < ABANDON.len() {
            refining = Instant::now();
        }
        if left == 0 || round > 0 && left == 1 || refining.elapsed() > BUDGET * left {
            break;
        }
    }
    Ok(())
}

/// Room for a copy of each `&mut` argument.
fn allocate_copies(request: &Request<'_>) -> Result<Vec<Option<Arc<Allocation>>>> {
    let allocate = |(argument, name): (&Argument<'_>, &&str)| {
        if !argument.writable || !argument.has_elements() {
            return Ok(None);
        }
        let bytes = argument.span_bytes() + (argument.address() % ALIGNMENT) as usize;
        Allocation::new(&request.device.queue, bytes).map(Some).map_err(|error| {
            let message = format!(
                "tuning `{}` needs a copy of `{name}`, but {error}; or pin a config, \
                 or turn tuning off. Nothing was changed",
                request.table.name
            );
            Error::new(error.kind(), message)
        })
    };
    request.arguments.iter().zip(request.table.arguments).map(allocate).collect()
}

/// Returns how many are still in the race.
fn abandon_slow(runners: &mut [Runner], round: usize) -> u32 {
    let mut racing: Vec<_> = runners.iter_mut().filter(|runner| runner.is_racing()).collect();
    let best = racing.iter().map(|runner| runner.fastest()).min().unwrap_or_default();
    let noise = if round == 0 { FIRST_RUN_NOISE } else { NOISE };
    let limit = best.mul_f64(ABANDON[round.min(ABANDON.len() - 1)]).max(best + noise);
    for runner in racing.iter_mut().filter(|runner| runner.fastest() > limit) {
        runner.state = State::Abandoned;
    }
    racing.iter().filter(|runner| runner.is_racing()).count() as u32
}

impl Runner {
    fn is_racing(&self) -> bool {
        matches!(self.state, State::Racing(_))
    }

    fn error(&self) -> Option<&Error> {
        if let State::Dropped(error) = &self.state { Some(error) } else { None }
    }

    fn fastest(&self) -> Duration {
        Timing::of(&self.samples).min
    }

    /// Leaves out the first sample, which warms up.
    fn median(&self) -> Duration {
        Timing::of(&self.samples[usize::from(self.samples.len() > 1)..]).median
    }

    fn outcome(&self) -> Outcome {
        match &self.state {
            State::Racing(_) if self.samples.is_empty() => Outcome::NotTimed,
            State::Racing(_) => Outcome::Timed(self.median()),
            State::Abandoned => Outcome::Abandoned(self.fastest()),
            State::Dropped(error) => Outcome::Dropped(error.to_string()),
        }
    }
}
