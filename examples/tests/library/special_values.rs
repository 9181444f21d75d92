//! Inputs on which other libraries' kernels have gone wrong.

use tile_kernel::ErrorKind;
use tile_kernel::prelude::*;
use tile_kernel_examples::workloads::{Expected, Outcome, Problem, Work};
use tile_kernel_ops::kernels::{cross_entropy, layer_norm, softmax, softmax_long, softmax_packed};
use tile_kernel_tests::on_every_device;

use crate::configs::EveryConfig;

const UNTIMED: Work = Work::Bytes(0);

/// A row that is `masked` but for a 10 near its end, and where that is.
fn lone_logit(device: &Device, cols: usize, masked: bf16) -> Outcome<(Buffer<bf16>, usize)> {
    let mut row = vec![masked; cols];
    row[cols - 20] = bf16::from_f32(10.0);
    Ok((device.upload(&row)?, cols - 20))
}

on_every_device! {
    fn padding_stays_out_of_the_variance(device: &Device) -> Outcome {
        let x = device.upload(&[1.0f32, 2.0, 3.0])?;
        let (ones, zeros) = (device.upload(&[1.0; 3])?, device.zeros(3)?);
        let expected = Expected::each(|i| [-1.224745, 0.0, 1.224745][i]);
        Problem::new(&EveryConfig(device), [1, 3], UNTIMED, expected)?.solve("", |config, out| {
            config.launch(layer_norm(x.view([1, 3])?, &ones, &zeros, out, 0.0), layer_norm::grid)
        })
    }

    fn softmax_survives_wholly_masked_tiles(device: &Device) -> Outcome {
        let judge = EveryConfig(device);
        for (cols, masked) in [(1000, bf16::NEG_INFINITY), (1000, bf16::MIN), (65_600, bf16::NEG_INFINITY)] {
            let (x, hot) = lone_logit(device, cols, masked)?;
            let one_hot = Expected::each(|i| f64::from(i == hot)).within(0.0);
            let mut problem = Problem::new(&judge, [1, cols], UNTIMED, one_hot)?;
            let row = x.view([1, cols])?;
            if cols <= 16384 {
                problem.solve("", |config, out| config.launch(softmax(row, out), softmax::grid))?;
            }
            problem.solve("", |config, out| config.launch(softmax_long(row, out), softmax_long::grid))?;
            problem.solve("", |config, out| {
                config.launch(softmax_packed(&x, out.reshape([cols])?, cols), softmax_packed::grid)
            })?;
        }
        Ok(())
    }

    fn cross_entropy_survives_wholly_masked_tiles(device: &Device) -> Outcome {
        let (logits, hot) = lone_logit(device, 17_000, bf16::NEG_INFINITY)?;
        let (logits, labels) = (logits.view([1, 17_000])?, device.upload(&[hot as i64])?);
        Problem::new(&EveryConfig(device), [1], UNTIMED, Expected::each(|_| 0.0))?.solve("", |config, out| {
            config.launch(cross_entropy(logits, &labels, out), cross_entropy::grid)
        })
    }

    fn cross_entropy_refuses_a_label_outside_its_row(device: &Device) -> Outcome {
        let (logits, mut losses) = (device.zeros::<bf16>(16)?, device.zeros(2)?);
        for label in [8, -1] {
            let labels = device.upload(&[label, 0])?;
            let launch = cross_entropy(logits.view([2, 8])?, &labels, &mut losses);
            let outcome = launch.launch_with(device, cross_entropy::grid).and_then(|()| device.synchronize());
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfBounds);
        }
        Ok(())
    }
}
