//! The linear layer of a mixture of experts.

use std::iter::zip;

use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work};

const SAMPLED_ROWS: usize = 160;

/// Which tokens go to which experts.
#[derive(Clone, Copy, Debug)]
pub struct Routing {
    /// How many there are. The second and every eighth after it get no tokens.
    pub experts: usize,
    /// How many each token goes to.
    pub top: usize,
    /// The routes that one program takes.
    pub block: usize,
}

impl Routing {
    /// The expert of each route. A token's are all different, and the loads are uneven.
    fn choices(self, tokens: usize) -> Vec<usize> {
        let busy: Vec<usize> = (0..self.experts).filter(|expert| expert % 8 != 1).collect();
        let choose = |route: usize| (route / self.top).pow(2) % 1009 + route % self.top;
        (0..tokens * self.top).map(|route| busy[choose(route) % busy.len()]).collect()
    }

    /// The routes in padded blocks, and the expert of each block.
    fn blocks(self, choices: &[usize]) -> (Vec<u32>, Vec<u32>) {
        let (mut routes, mut experts) = (Vec::new(), Vec::new());
        for expert in 0..self.experts {
            routes.extend((0..choices.len() as u32).filter(|&r| choices[r as usize] == expert));
            routes.resize(routes.len().next_multiple_of(self.block), u32::MAX);
            experts.resize(routes.len() / self.block, expert as u32);
        }
        (routes, experts)
    }
}

/// [`kernels::expert_linear()`] from `k` features to `n`. Few tokens are counted by the weights'
/// bytes, and many by operations.
pub fn expert_linear(judge: &dyn Judge, [tokens, n, k]: [usize; 3], routing: Routing) -> Outcome {
    let (device, choices) = (judge.device(), routing.choices(tokens));
    let x = Input::<bf16>::normal(device, tokens * k, 1)?;
    let w = Input::<bf16>::normal(device, routing.experts * n * k, 2)?;
    let expected = Expected::rows(n, |route, wanted| {
        for (output, want) in zip(choices[route] * n.., wanted) {
            *want = zip(x.row(route / routing.top, k), w.row(output, k)).map(|(x, w)| x * w).sum();
        }
    });
    let busy = (0..routing.experts).filter(|expert| choices.contains(expert)).count();
    let work = match tokens {
        ..=256 => Work::Bytes(busy * n * k * size_of::<bf16>()),
        _ => Work::Operations(2 * choices.len() * n * k),
    };
    let (routes, experts) = routing.blocks(&choices);
    let (routes, experts) = (device.upload(&routes)?, device.upload(&experts)?);
    let routes = routes.view([experts.len(), routing.block])?;
    let (x, w) = (x.view([tokens, k])?, w.view([routing.experts, n, k])?);
    let mut problem =
        Problem::new(judge, [choices.len(), n], work, expected.sampled(SAMPLED_ROWS))?;
    problem.solve("", |config, out| {
        let launch = kernels::expert_linear(x, w, routes, &experts, out, routing.top as u32);
        config.launch(launch, kernels::expert_linear::grid)
    })
}
