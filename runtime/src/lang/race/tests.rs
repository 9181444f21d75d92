//! The detector against an exhaustive search.

use std::cell::Cell;

use super::Action::{self, *};
use super::packed::Packed;
use super::pages::PAGE;
use crate::lang::tests::view_of;
use crate::lang::{View, Writable, program_id, run};

#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    start: usize,
    len: usize,
}

/// Far enough apart that steps cross lines and pages.
const CELL: usize = 32;
const CELLS: usize = 20;

/// The first program that races, and the steps that it races with, by keeping each access's whole
/// past as a set of bits.
fn first_race(programs: &[Vec<Step>]) -> Option<(usize, Vec<(usize, Action)>)> {
    let (mut earlier, mut released) = (Vec::<(usize, Step)>::new(), [0u128; CELLS]);
    for (program, steps) in programs.iter().enumerate() {
        let mut past = 0u128;
        for &step in steps {
            past |= 1 << earlier.len();
            let cells = step.start..step.start + step.len;
            for cell in cells.clone() {
                if step.action == Atomic {
                    past |= released[cell];
                }
                let races = |&(number, &(_, other)): &(usize, &(usize, Step))| {
                    let are_alike = matches!(
                        (step.action, other.action),
                        (Read, Read) | (Atomic | RelaxedAtomic, Atomic | RelaxedAtomic)
                    );
                    let overlap = (other.start..other.start + other.len).contains(&cell);
                    overlap && !are_alike && past >> number & 1 == 0
                };
                let rivals = earlier.iter().enumerate().filter(races);
                let rivals = Vec::from_iter(rivals.map(|(_, (who, other))| (*who, other.action)));
                if !rivals.is_empty() {
                    return Some((program, rivals));
                }
            }
            match step.action {
                Atomic => released[cells].fill(past),
                Write => released[cells].fill(0),
                Read | RelaxedAtomic => {}
            }
            earlier.push((program, step));
        }
    }
    None
}

/// What it stores depends on all that it has loaded, so a run that is not undone shows.
fn perform(view: View<'_, i32, 1, Writable>, steps: &[Step]) {
    let mut seen = 1i32;
    for step in steps {
        let positions = crate::lang::arange(step.len).map(|cell| (step.start + cell) * CELL);
        let place = view.at([positions]);
        let loaded = match step.action {
            Read => place.load(),
            Write => {
                place.store(seen.into());
                continue;
            }
            Atomic => place.atomic_add(seen.into()),
            RelaxedAtomic => place.relaxed().atomic_add(seen.into()),
        };
        seen = seen.wrapping_mul(31).wrapping_add(loaded.reduce_sum());
    }
}

fn generator() -> impl FnMut(usize) -> usize {
    let mut state = 1u64;
    move |limit| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    }
}

/// Launches the programs, and says whether they race.
fn agrees_with_the_search(programs: &[Vec<Step>]) -> bool {
    let launch = |check_races| {
        let (mut cells, last) = (Vec::from_iter(0..(CELLS * CELL) as i32), Cell::new(0));
        let view = view_of(&mut cells, [CELLS * CELL]);
        let outcome = run([programs.len(), 1, 1], check_races, &|| {
            last.set(program_id(0));
            perform(view, &programs[program_id(0)]);
        });
        (outcome.map_err(|fault| (last.get(), fault.message)), cells)
    };
    match (launch(true), first_race(programs)) {
        ((Ok(()), cells), None) => assert_eq!(cells, launch(false).1, "{programs:?}"),
        ((Err((last, message)), _), Some((program, rivals))) => {
            let is_named = |&(rival, action): &(usize, Action)| {
                message.contains(&format!("that program ({rival}, 0, 0) {} at", action.verbs().1))
            };
            assert!(last == program && rivals.iter().any(is_named), "{message}: {programs:?}");
            return true;
        }
        ((outcome, _), expected) => panic!("{outcome:?}, not {expected:?}: {programs:?}"),
    }
    false
}

#[test]
fn races_are_those_that_an_exhaustive_search_finds() {
    let mut below = generator();
    let mut longest = 0;
    for round in 0..300 {
        // The first cells serve as flags. A program that races is drawn again, so that long chains
        // of order come about.
        let (flags, mut programs) = (1 + round % 6, Vec::new());
        for _ in 0..120 {
            let len = 1 + below(5);
            let mut step = |_| match below(16) {
                0..7 => Step { action: Atomic, start: below(flags), len: 1 },
                7 => Step { action: Atomic, start: below(16), len: 1 << below(3) },
                8..10 => Step { action: RelaxedAtomic, start: 14 + below(5), len: 1 << below(2) },
                10..14 => Step { action: Read, start: 6 + below(10), len: 1 << below(3) },
                _ => Step { action: Write, start: 5 + below(12), len: 1 << below(3) },
            };
            programs.push(Vec::from_iter((0..len).map(&mut step)));
            let races = match below(20) {
                0 => agrees_with_the_search(&programs),
                _ => first_race(&programs).is_some(),
            };
            if races {
                programs.pop();
            } else if programs.len() == 24 {
                break;
            }
        }
        assert!(!agrees_with_the_search(&programs));
        longest += usize::from(programs.len() == 24);
    }
    assert!(longest > 100, "only {longest} launches were long");
}

#[test]
fn packed_numbers_come_back() {
    let mut below = generator();
    for bits in [0, 1, 5, 13, 31] {
        let (mut packed, mut plain) = (Packed::default(), [None; PAGE]);
        for step in 0..4 * PAGE {
            let number = (below(4) > 0).then(|| (1 << 40) + step / 64 + below(1 << bits));
            let position = below(PAGE);
            plain[position] = number;
            packed.set(position, number);
        }
        assert_eq!(std::array::from_fn(|position| packed.get(position)), plain);
    }
}
