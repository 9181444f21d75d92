//! What kernels cannot reach: mistakes that the macro refuses, and the race detector's internals.

use super::*;

fn fault_of(program: impl Fn()) -> Fault {
    run([1; 3], true, &program).expect_err("the program has a fault")
}

fn view_of<const RANK: usize>(
    cells: &mut [i32],
    dims: [usize; RANK],
) -> View<'_, i32, RANK, Writable> {
    assert_eq!(cells.len(), dims.iter().product());
    let strides = std::array::from_fn(|axis| dims[axis + 1..].iter().product());
    // SAFETY: the strides are row-major over all of `cells`, which the view borrows.
    unsafe { View::from_raw("cells", cells.as_mut_ptr(), dims, strides) }
}

#[test]
fn bad_shapes_are_faults_and_never_panics() {
    let mut cells = [0; 8];
    let view = view_of(&mut cells, [2, 4]);
    let x = || zeros::<i32>([2, 4]);
    let mistakes: [&dyn Fn(); 28] = [
        &|| _ = arange(0),
        &|| _ = arange(3),
        &|| _ = arange(1 << 40),
        &|| _ = zeros::<u8>([1 << 32, 1 << 32]),
        &|| _ = zeros::<u8>([1; 9]),
        &|| _ = program_id(3),
        &|| _ = x().dim(2),
        &|| _ = ops::add(x(), x().t()),
        &|| _ = ops::add(arange(1 << 20), arange(2).insert_axis(1)),
        &|| _ = x().broadcast([4]),
        &|| _ = x().insert_axis(usize::MAX),
        &|| _ = x().remove_axis(0),
        &|| _ = x().remove_axis(usize::MAX),
        &|| _ = x().reshape([4]),
        &|| _ = arange(4).t(),
        &|| _ = x().permute([0, 0]),
        &|| _ = x().split(),
        &|| _ = zeros::<u8>([1; 8]).join(zeros([1; 8])),
        &|| _ = x().gather(1, zeros::<u8>([4, 4])),
        &|| _ = x().argmax_axis(2),
        &|| _ = x().scan_rev(2, |a, _| a),
        &|| _ = (x(), arange(8)).reduce(|a, _| a),
        &|| _ = dot::<i32, i32>(x(), x()),
        &|| _ = view.index_axis(2, 0),
        &|| _ = view.slice_axis(2, ..),
        &|| _ = view.tile([0, 0], [3, 4]).load(),
        &|| view.tile([0, 0], [2, 4]).store(arange(8).cast()),
        &|| _ = Place::<i32, Writable>::default().atomic_add(x()),
    ];
    for (number, mistake) in mistakes.into_iter().enumerate() {
        assert_eq!(fault_of(mistake).kind, FaultKind::Shape, "mistake {number}");
    }
}

#[test]
fn the_first_fault_is_kept_and_stops_accesses() {
    let mut cells = [0; 4];
    let view = view_of(&mut cells, [4]);
    let line = line!();
    let fault = fault_of(|| {
        ops::div(full([2], 1), zeros::<i32>([2]));
        view.write([0], 1);
        view.tile([0], [4]).store(1.into());
        View::<i32, 1, Shared>::default().read([0]);
    });
    assert_eq!((fault.kind, fault.line), (FaultKind::DivisionByZero, line + 2));
    assert_eq!(cells, [0; 4]);
}

#[test]
fn a_launch_inside_a_program_leaves_it_as_it_was() {
    let outer = || {
        let before = program_id(0);
        assert!(run([3, 1, 1], true, &|| fail("inner")).is_err());
        assert_eq!((program_id(0), num_programs(0), faulted()), (before, 2, false));
    };
    assert_eq!(run([2, 1, 1], true, &outer), Ok(()));
}

#[derive(Clone, Copy, Debug)]
struct Step {
    action: race::Action,
    start: usize,
    len: usize,
}

/// The first program that races, by keeping each access's whole past as a set of bits.
fn first_to_race(programs: &[Vec<Step>]) -> Option<usize> {
    use race::Action::*;
    let (mut earlier, mut released) = (Vec::<Step>::new(), [0u64; 16]);
    for (program, steps) in programs.iter().enumerate() {
        let mut past = 0u64;
        for &step in steps {
            let cells = step.start..step.start + step.len;
            past |= 1 << earlier.len();
            match step.action {
                Atomic => {
                    past = cells.clone().fold(past, |past, cell| past | released[cell]);
                    released[cells.clone()].fill(past);
                }
                Write => released[cells.clone()].fill(0),
                Read | RelaxedAtomic => {}
            }
            let races = |(number, other): (usize, &Step)| {
                let are_alike = matches!(
                    (step.action, other.action),
                    (Read, Read) | (Atomic | RelaxedAtomic, Atomic | RelaxedAtomic)
                );
                let overlap = other.start < cells.end && cells.start < other.start + other.len;
                overlap && !are_alike && past >> number & 1 == 0
            };
            if earlier.iter().enumerate().any(races) {
                return Some(program);
            }
            earlier.push(step);
        }
    }
    None
}

#[test]
fn races_are_those_that_an_exhaustive_search_finds() {
    use race::Action::*;
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut outcomes = [0; 7];
    for _ in 0..5000 {
        // The first cells serve as flags, so that long chains of order come about.
        let mut step = |position| match below(if position == 0 { 9 } else { 16 }) {
            0..8 => Step { action: Atomic, start: below(3), len: 1 },
            8 => Step { action: RelaxedAtomic, start: below(16), len: 1 },
            9 => Step { action: Atomic, start: below(16), len: 1 },
            10..14 => Step { action: Read, start: 3 + below(9), len: 1 << below(3) },
            _ => Step { action: Write, start: 2 + below(10), len: 1 << below(3) },
        };
        let programs: Vec<Vec<Step>> = (0..6).map(|_| (0..5).map(&mut step).collect()).collect();

        let (mut cells, last) = ([0; 16], std::cell::Cell::new(0));
        let view = view_of(&mut cells, [16]);
        let outcome = run([6, 1, 1], true, &|| {
            last.set(program_id(0));
            for step in &programs[program_id(0)] {
                let place = view.tile([step.start], [step.len]);
                match step.action {
                    Read => _ = place.load(),
                    Write => place.store(0.into()),
                    Atomic => _ = place.atomic_add(1.into()),
                    RelaxedAtomic => _ = place.relaxed().atomic_add(1.into()),
                }
            }
        });
        let expected = first_to_race(&programs);
        assert_eq!(outcome.err().map(|_| last.get()), expected, "{programs:#?}");
        outcomes[expected.unwrap_or(6)] += 1;
    }
    assert!(outcomes[1..].iter().all(|&count| count > 20), "too few of some kind: {outcomes:?}");
}
