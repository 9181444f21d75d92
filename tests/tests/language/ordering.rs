//! Programs that hand data to one another through acquire-release atomics. The CPU device must find
//! no race in any of these.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{small, tabulate};
use crate::table::assert_same;

#[tile_kernel]
fn locked_sum(x: &Tensor<i32, 2>, lock: &mut [u32], total: &mut [i32], visits: &mut [u32]) {
    let row = x.index_axis(0, program_id(0)).tile([0], [512]).load();
    while lock.at(0).atomic_compare_and_swap(0, 1) != 0 {}
    let place = total.tile([0], [512]);
    place.store(if visits[0] == 0 { row } else { place.load() + row });
    visits[0] += 1;
    lock.at(0).atomic_swap(0);
}

#[tile_kernel]
fn last_one_finishes(
    x: &Tensor<i32, 2>,
    partial: &mut [i32],
    arrived: &mut [usize],
    out: &mut [i32],
) {
    let me = program_id(0);
    partial[me] = x.index_axis(0, me).tile([0], [512]).load().reduce_sum();
    if arrived.at(0).atomic_add(1) == num_programs(0) - 1 {
        out[0] = partial.tile([0], [64]).load().reduce_sum();
        // Everyone else is done with these, so they can be made ready for the next launch.
        partial.tile([0], [64]).store(0);
        arrived[0] = 0;
    }
}

/// Tickets give the order, so each program waits only for one that has started.
#[tile_kernel]
fn chained_scan(
    x: &Tensor<i32, 2>,
    tickets: &mut [usize],
    ready: &mut [u32],
    out: &mut Tensor<i32, 2>,
) {
    let me = tickets.at(0).relaxed().atomic_add(1);
    let mut sums = x.index_axis(0, me).tile([0], [512]).load().cumsum(0);
    if me > 0 {
        while ready.at(me - 1).atomic_or(0) == 0 {}
        sums += out[[me - 1, 511]];
    }
    out.index_axis(0, me).tile([0], [512]).store(sums);
    ready.at(me).atomic_swap(1);
}

const SHAPE: [usize; 2] = [50, 512];

on_every_device! {
    fn a_lock_guards_tiles_and_scalars(device: &Device) -> Result<(), Error> {
        let values = small(50 * 512, 1000);
        let (mut lock, mut visits) = (device.zeros::<u32>(1)?, device.zeros::<u32>(1)?);
        let (x, mut total) = (device.upload(&values)?, device.upload(&[7; 512])?);
        locked_sum(x.view(SHAPE)?, &mut lock, &mut total, &mut visits).launch(device, (50,))?;
        let expected = tabulate([512], |[j]| values[j..].iter().step_by(512).sum());
        assert_same("column sums", &total.to_vec()?, &expected);
        assert_eq!((lock.to_vec()?, visits.to_vec()?), (vec![0], vec![50]));
        Ok(())
    }

    fn the_last_program_sees_every_part(device: &Device) -> Result<(), Error> {
        let values = small(50 * 512, 1000);
        let (x, mut arrived) = (device.upload(&values)?, device.zeros::<usize>(1)?);
        let (mut partial, mut out) = (device.zeros::<i32>(50)?, device.zeros::<i32>(1)?);
        for rows in [50, 33] {
            let launch = last_one_finishes(x.view(SHAPE)?, &mut partial, &mut arrived, &mut out);
            launch.launch(device, (rows,))?;
            assert_eq!(out.to_vec()?, [values[..rows * 512].iter().sum()]);
        }
        Ok(())
    }

    fn a_flag_publishes_a_tile(device: &Device) -> Result<(), Error> {
        let mut values = small(50 * 512, 1000);
        let (mut tickets, mut ready) = (device.zeros::<usize>(1)?, device.zeros::<u32>(50)?);
        let (x, mut out) = (device.upload(&values)?, device.zeros::<i32>(values.len())?);
        chained_scan(x.view(SHAPE)?, &mut tickets, &mut ready, out.view_mut(SHAPE)?)
            .launch(device, (50,))?;
        (1..values.len()).for_each(|i| values[i] += values[i - 1]);
        assert_same("running sums", &out.to_vec()?, &values);
        Ok(())
    }
}
