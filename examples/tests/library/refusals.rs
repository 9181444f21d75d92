//! Arguments that have no right result are an error, before anything runs.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, View, ViewMut};
use tile_kernel_ops::kernels::*;

/// Makes arguments of zeros. One of all the axes that it is asked for may be too long by one.
struct Maker {
    device: Device,
    /// How many axes come before that one.
    countdown: isize,
}

impl Maker {
    fn output<T: Element, const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
    ) -> ViewMut<'static, T, RANK> {
        let shape = shape.map(|side| {
            self.countdown -= 1;
            side + usize::from(self.countdown == -1)
        });
        let buffer = self.device.zeros(shape.iter().product()).unwrap();
        Box::leak(Box::new(buffer)).view_mut(shape).unwrap()
    }

    fn input<T: Element, const RANK: usize>(
        &mut self,
        shape: [usize; RANK],
    ) -> View<'static, T, RANK> {
        Box::leak(Box::new(self.output(shape))).as_view()
    }
}

/// The call must run as written, and be refused with any one axis longer, but for those in `free`.
#[track_caller]
fn check(free: &[isize], call: impl Fn(&mut Maker, &Device) -> Result<(), Error>) {
    let device = Device::cpu();
    for axis in 0.. {
        let mut maker = Maker { device: device.clone(), countdown: axis };
        let outcome = call(&mut maker, &device);
        if maker.countdown >= 0 {
            return outcome.unwrap();
        }
        assert_eq!(outcome.is_ok(), free.contains(&axis), "axis {axis}: {outcome:?}");
    }
}

#[test]
fn every_axis_that_must_agree_is_checked() {
    check(&[], |m, on| add(m.input::<f16, 1>([8]), m.input([8]), m.output([8])).run(on));
    check(&[], |m, on| add_relu(m.input::<f16, 1>([8]), m.input([8]), m.output([8])).run(on));
    check(&[], |m, on| silu_mul(m.input::<f16, 1>([8]), m.input([8]), m.output([8])).run(on));
    check(&[], |m, on| copy(m.input::<f16, 1>([8]), m.output([8])).run(on));
    check(&[], |m, on| dropout(m.input::<f16, 1>([8]), m.output([8]), 0.5, 0).run(on));
    check(&[], |m, on| transpose(m.input::<f16, 2>([2, 4]), m.output([4, 2])).run(on));
    check(&[0], |m, on| {
        embedding(m.input::<f16, 2>([9, 4]), m.input([2]), m.output([2, 4])).run(on)
    });
    check(&[1], |m, on| {
        rope(m.output::<f16, 3>([2, 4, 64]), m.input([2]), m.input([9, 32]), m.input([9, 32]))
            .run(on)
    });

    let row = [2, 4];
    check(&[], |m, on| cumsum(m.input::<f32, 2>(row), m.output(row)).run(on));
    check(&[], |m, on| softmax(m.input::<f16, 2>(row), m.output(row)).run(on));
    check(&[], |m, on| softmax_long(m.input::<f16, 2>(row), m.output(row)).run(on));
    check(&[], |m, on| softmax_packed(m.input::<f16, 1>([8]), m.output([8]), 4).run(on));
    check(&[], |m, on| rms_norm(m.input::<f16, 2>(row), m.input([4]), m.output(row), 1.0).run(on));
    check(&[], |m, on| {
        layer_norm(m.input::<f16, 2>(row), m.input([4]), m.input([4]), m.output(row), 1.0).run(on)
    });
    check(&[1], |m, on| cross_entropy(m.input::<f16, 2>(row), m.input([2]), m.output([2])).run(on));
    check(&[], |m, on| {
        cross_entropy_gradient(
            m.output::<f16, 2>(row),
            m.input([2]),
            Some(m.input([4])),
            m.output([2]),
            -1,
            1.0,
        )
        .run(on)
    });
    check(&[1], |m, on| top_k(m.input::<f32, 2>(row), m.output([2, 3]), m.output([2, 3])).run(on));
    check(&[0], |m, on| merge_parts(m.input(row), m.output::<f16, 1>([4])).run(on));

    let (x, w, b, out) = ([2, 4], [6, 4], [4, 6], [2, 6]);
    check(&[], |m, on| matmul(m.input::<f16, 2>(x), m.input(b), m.output(out)).run(on));
    check(&[], |m, on| matmul_tf32(m.input(x), m.input(b), m.output(out)).run(on));
    check(&[], |m, on| linear_tf32(m.input(x), m.input(w), m.output(out)).run(on));
    check(&[], |m, on| linear_fp8(m.input(x), m.input(w), m.output(out), 1.0).run(on));
    check(&[], |m, on| skinny_linear(m.input::<f16, 2>(x), m.input(w), m.output(out)).run(on));
    check(&[], |m, on| {
        linear_gelu(m.input::<f16, 2>(x), m.input(w), m.input([6]), m.output(out)).run(on)
    });
    check(&[], |m, on| {
        linear_residual(m.input::<f16, 2>(x), m.input(w), m.input(out), m.output(out)).run(on)
    });
    check(&[], |m, on| {
        batched_matmul(m.input::<f16, 3>([1, 2, 4]), m.input([1, 4, 6]), m.output([1, 2, 6]))
            .run(on)
    });
    check(&[4], |m, on| split_k(m.input::<f16, 2>(x), m.input(w), m.output([1, 2, 6])).run(on));
    check(&[8], |m, on| {
        matmul_int4(
            m.input(x),
            m.input([2, 6]),
            m.input([1, 6]),
            m.input([1, 6]),
            m.output([1, 2, 6]),
        )
        .run(on)
    });
    check(&[2], |m, on| {
        expert_linear(
            m.input::<bf16, 2>(x),
            m.input([1, 6, 4]),
            m.input([1, 16]),
            m.input([1]),
            m.output([4, 6]),
            2,
        )
        .run(on)
    });

    let (q, kv) = ([1, 2, 3, 64], [1, 2, 5, 64]);
    check(&[], |m, on| {
        attention(m.input::<f16, 4>(q), m.input(kv), m.input(kv), m.output(q), 1.0, true).run(on)
    });
    check(&[], |m, on| {
        decoder_attention(
            m.input::<bf16, 4>(q),
            m.input(kv),
            m.input(kv),
            m.output(q),
            1.0,
            None,
            None,
        )
        .run(on)
    });
    check(&[], |m, on| {
        merge_attention(m.input([2, 3, 4]), m.input([2, 3]), m.output::<bf16, 2>([3, 4])).run(on)
    });
    check(&[13], |m, on| {
        let (q, k, v) = (m.input::<bf16, 4>(q), m.input([4, 16, 2, 64]), m.input([4, 16, 2, 64]));
        paged_attention(
            q,
            k,
            v,
            m.input([1, 2]),
            m.input([1]),
            m.output([2, 1, 2, 3, 64]),
            m.output([2, 1, 2, 3]),
            1.0,
        )
        .run(on)
    });
}

#[test]
fn what_shapes_cannot_say_is_required() {
    let on = &Device::cpu();
    let m = &mut Maker { device: on.clone(), countdown: -1 };
    let (q, kv, one) = ([1, 3, 1, 64], [1, 2, 1, 64], [1, 1]);
    let outcomes = [
        dropout(m.input::<f16, 1>([8]), m.output([8]), 1.5, 0).run(on),
        dropout(m.input::<f16, 1>([8]), m.output([8]), f32::NAN, 0).run(on),
        sum(m.input::<f16, 1>([8]), m.output([0])).run(on),
        softmax_packed(m.input::<f16, 1>([8]), m.output([8]), 3).run(on),
        softmax_packed(m.input::<f16, 1>([8]), m.output([8]), 0).run(on),
        rms_norm(m.input::<f16, 2>(one), m.input([1]), m.output(one), -1.0).run(on),
        layer_norm(m.input::<f16, 2>(one), m.input([1]), m.input([1]), m.output(one), f32::NAN)
            .run(on),
        top_k(m.input::<f32, 2>(one), m.output([1, 2]), m.output([1, 2])).run(on),
        rope(m.output::<f16, 3>([1, 1, 64]), m.input([1]), m.input([1, 31]), m.input([1, 31]))
            .run(on),
        split_k(m.input::<f16, 2>(one), m.input(one), m.output([0, 1, 1])).run(on),
        matmul_int4(
            m.input([1, 130]),
            m.input([65, 1]),
            m.input(one),
            m.input(one),
            m.output([1; 3]),
        )
        .run(on),
        decoder_attention(
            m.input::<bf16, 4>(q),
            m.input(kv),
            m.input(kv),
            m.output(q),
            1.0,
            None,
            None,
        )
        .run(on),
        decoder_attention(
            m.input::<bf16, 4>(q),
            m.input(q),
            m.input(q),
            m.output(q),
            1.0,
            Some(0.0),
            None,
        )
        .run(on),
    ];
    for (case, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(
            outcome.map_err(|error| error.kind()),
            Err(ErrorKind::InvalidArgument),
            "case {case}"
        );
    }
}
