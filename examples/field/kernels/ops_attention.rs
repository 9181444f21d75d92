//! The library's attention: forward, backward and paged.

use tile_kernel::bf16;
use tile_kernel_ops::*;

fn main() -> harness::Result {
    harness::main(|problem| {
        let [q, k, v] = ["q", "k", "v"].map(|name| problem.load::<bf16, 4>(name));
        let (q, k, v, mut out) = (q?, k?, v?, problem.load("out")?);
        let (q, k, v) = (q.view(), k.view(), v.view());
        let mut options =
            AttentionOptions { causal: problem.scalar::<u8>("causal")? == 1, ..Default::default() };
        if problem.id()?.starts_with("ops_backward") {
            let (d_out, logs) = (problem.load("d_out")?, problem.load("logs")?);
            let attended = Attended { q, k, v, out: out.view(), log_sum_exp: logs.view() };
            let mut gradients = [problem.load("dq")?, problem.load("dk")?, problem.load("dv")?];
            problem.run(|launcher| {
                let gradients = gradients.each_mut().map(harness::Array::view_mut);
                attention_backward(launcher.device(), attended, d_out.view(), gradients, options)
            })?;
            return gradients.iter().try_for_each(|gradient| problem.save(gradient));
        }
        let paging = [problem.load("lengths"), problem.load("offsets")];
        let pages = problem.load("pages");
        if let (Ok(pages), [Ok(lengths), Ok(offsets)]) = (&pages, &paging) {
            let longest = problem.scalar("longest")?;
            options.queries = Sequences::Packed { offsets: offsets.view(), longest };
            options.keys = Sequences::Paged { pages: pages.view(), lengths: lengths.view() };
        }
        problem.run(|launcher| attention(launcher.device(), q, k, v, out.view_mut(), options))?;
        problem.save(&out)
    })
}
