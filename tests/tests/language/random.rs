//! `tile_kernel::random`.

use std::f64::consts::TAU;

use tile_kernel::prelude::*;
use tile_kernel::{Error, random};
use tile_kernel_tests::on_every_device;

use crate::table::{Table, put};

#[tile_kernel]
fn one_block(words: &mut [u32], key: u64) {
    let places =
        (words.tile([0], [1]), words.tile([1], [1]), words.tile([2], [1]), words.tile([3], [1]));
    let counter = (places.0.load(), places.1.load(), places.2.load(), places.3.load());
    let (a, b, c, d) = random::philox(key, counter);
    places.0.store(a);
    places.1.store(b);
    places.2.store(c);
    places.3.store(d);
}

#[tile_kernel]
fn draws(words: &mut Tensor<u32, 2>, reals: &mut Tensor<f32, 2>, seed: u64, start: usize) {
    let offsets = (start + arange(1024)).reshape([4, 256]);
    let (a, b, c, d) = random::bits4(seed, offsets);
    put(words, 0, a.join(b).join(c.join(d)).t());
    put(words, 1, random::bits(seed, offsets));
    let (a, b, c, d) = random::uniform4(seed, offsets);
    put(reals, 0, a.join(b).join(c.join(d)).t());
    put(reals, 1, random::uniform(seed, offsets));
    let (a, b, c, d) = random::normal4(seed, offsets);
    put(reals, 2, a.join(b).join(c.join(d)).t());
    put(reals, 3, random::normal(seed, offsets));
}

/// The known-answer vectors that Random123 publishes for Philox4x32-10: counter, key and result.
const KNOWN: [([u32; 4], u64, [u32; 4]); 3] = [
    ([0; 4], 0, [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([!0; 4], !0, [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        0x299f_31d0_a409_3822,
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

fn philox(device: &Device, counter: [u32; 4], key: u64) -> Result<Vec<u32>, Error> {
    let mut words = device.upload(&counter)?;
    one_block(&mut words, key).launch(device, (1,))?;
    words.to_vec()
}

on_every_device! {
    fn philox_gives_the_published_answers(device: &Device) -> Result<(), Error> {
        for (counter, key, expected) in KNOWN {
            assert_eq!(philox(device, counter, key)?, expected);
        }
        Ok(())
    }

    fn draws_follow_from_philox(device: &Device) -> Result<(), Error> {
        let (seed, start) = (0x0123_4567_89ab_cdef, (1 << 32) - 500);
        let (mut words, mut reals) = (Table::new(device, 2, 4096)?, Table::new(device, 4, 4096)?);
        draws(words.view()?, reals.view()?, seed, start).launch(device, (1,))?;

        let (mut words, mut reals) = (words.read("draws")?, reals.read("draws")?);
        let bits = words.take("bits4", 4096);
        for i in [0, 499, 500, 1023] {
            let counter = [(start + i) as u32, ((start + i) >> 32) as u32, 0, 0];
            assert_eq!(bits[4 * i..][..4], philox(device, counter, seed)?);
        }
        words.expect("bits", bits.iter().step_by(4).copied());

        let uniform: Vec<f64> =
            bits.iter().map(|word| f64::from(word / 256) / 2f64.powi(24)).collect();
        reals.expect("uniform4", uniform.iter().map(|&u| u as f32));
        reals.expect("uniform", uniform.iter().step_by(4).map(|&u| u as f32));
        let box_muller = |pair: &[f64]| {
            [f64::cos, f64::sin]
                .map(|wave| (-2.0 * (1.0 - pair[0]).ln()).sqrt() * wave(TAU * pair[1]))
        };
        let normal: Vec<f64> = uniform.chunks(2).flat_map(box_muller).collect();
        reals.expect_near("normal4", normal.iter().map(|&z| (z, 1e-5)));
        reals.expect_near("normal", normal.iter().step_by(4).map(|&z| (z, 1e-5)));

        // Each bound is about four standard errors.
        let moment =
            |values: &[f64], power| values.iter().map(|v| v.powi(power)).sum::<f64>() / 4096.0;
        assert!((moment(&uniform, 1) - 0.5).abs() < 0.02);
        assert!(moment(&normal, 1).abs() < 0.07 && (moment(&normal, 2) - 1.0).abs() < 0.09);
        Ok(())
    }
}
