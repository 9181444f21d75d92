//! What kernels cannot reach: mistakes that the macro refuses.

use super::*;

fn fault_of(program: impl Fn()) -> Fault {
    run([1; 3], true, &program).expect_err("the program has a fault")
}

pub(super) fn view_of<const RANK: usize>(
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
        &|| _ = x().concat(0, x().t()),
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
        &|| _ = view.tile([0, 0], [0, 4]).load(),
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

/// `tile` finds its runs from the block's corners, and `at` from each index.
#[test]
fn a_block_has_the_elements_that_its_indices_name() {
    let mut cells = Vec::from_iter(1..=60);
    let whole = view_of(&mut cells, [3, 4, 5]);
    let origins = [isize::MIN, -4, -1, 0, 2, 4, isize::MAX].map(isize::cast_unsigned);
    for view in
        [whole, whole.permute([2, 0, 1]), whole.slice_axis(1, 1..3), whole.slice_axis(2, ..0)]
    {
        for shape in [[1, 1, 1], [2, 4, 5], [2, 2, 5], [3, 1, 2], [5, 6, 7]] {
            for corner in 0..origins.len().pow(3) {
                let origin = [corner / 49, corner / 7 % 7, corner % 7].map(|i| origins[i]);
                let indices = [0, 1, 2].map(|axis| {
                    let line = ops::add(arange(shape[axis]), origin[axis].into());
                    line.reshape([0, 1, 2].map(|other| if other == axis { shape[axis] } else { 1 }))
                });
                let (block, named) = (view.tile(origin, shape), view.at(indices).clip());
                assert_eq!(
                    block.load().elements(),
                    named.load().elements(),
                    "{origin:?}, {shape:?}"
                );
            }
        }
    }
}

#[test]
fn tiles_of_halves_are_cast_as_their_scalars_are() {
    fn check<T: Element, U: Element>(tile: Tile<T>) {
        for (&from, to) in tile.elements().iter().zip(tile.clone().cast::<U>().elements()) {
            assert_eq!(from.cast::<U>().to_word(), to.to_word(), "{:#x}", from.to_word());
        }
    }
    let halves = arange((1 << 16) + 3).cast::<u16>();
    check::<f16, f32>(halves.clone().bit_cast());
    check::<bf16, f32>(halves.clone().bit_cast());
    // Ties of each type, and their neighbours.
    for low in [0, 1, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001] {
        let wide = halves.clone().map(|high| f32::from_bits(u32::from(high) << 16 | low));
        check::<f32, f16>(wide.clone());
        check::<f32, bf16>(wide);
    }
}
