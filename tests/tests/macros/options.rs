//! `Option`s that a kernel makes itself, through branches, loops and helpers.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

use crate::outputs;

#[tile_fn]
fn find(x: Option<&[i32]>, wanted: i32) -> Option<usize> {
    let Some(x) = x else { return None };
    for i in 0..x.len() {
        if x[i] == wanted {
            return Some(i);
        }
    }
    None
}

#[tile_fn]
fn tail(x: &[i32], skipped: usize) -> Option<&[i32]> {
    if skipped <= x.len() {
        return Some(&x[skipped..]);
    }
    None
}

#[tile_kernel]
fn options(x: &mut [i32], out: &mut [i32], n: usize) {
    out[0] = find(Some(x), n as i32).unwrap_or(99) as i32;
    out[1] = find(None, 0).is_none() as i32;

    let mut least: Option<(usize, i32)> = None;
    for i in n..x.len() {
        least = match least {
            Some((_, value)) if value <= x[i] => least,
            _ => Some((i, x[i])),
        };
    }
    while let Some((i, _)) = least {
        out[2] = i as i32;
        least = None;
    }

    let tile = if n > 2 { None } else { Some(x.tile([n], [2]).load()) };
    out[3] = tile.unwrap_or(full([2], -1)).reduce_sum();
    out[4] = if let Some(rest) = tail(x, n * 2) { rest.len() as i32 } else { -1 };
    out[5] = matches!(find(tail(x, 1), 1), Some(0..=2)) as i32;
    assert!(tile.is_some() || n < 9);
    if n == 8 {
        out[0] = tile.unwrap().reduce_max();
    }
}

on_every_device! {
    fn options_cross_control_flow(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[3, 0, 1, 7, 2])?;
        let got: Vec<i32> = outputs!(device, 6, |out| options(&mut x, out, 1));
        assert_eq!(got, [2, 1, 1, 1, 3, 1]);
        let got: Vec<i32> = outputs!(device, 6, |out| options(&mut x, out, 4));
        assert_eq!(got, [99, 1, 4, -2, -1, 1]);

        let launched = options(&mut x, &mut device.zeros(6)?, 8).launch(device, (1,));
        let error = launched.and_then(|()| device.synchronize()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Assertion);
        assert!(error.to_string().contains("unwrap"), "{error}");
        Ok(())
    }
}
