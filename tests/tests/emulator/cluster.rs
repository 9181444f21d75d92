//! What the two blocks of a cluster do to one another.

/// `first` is thread 0 of block 0, and `from` maps `x` as one box. Each block's mbarrier at 1024
/// counts to 1, but only `ready` shows it to the other block.
fn in_a_pair(body: &str, seed: u64) -> Result<Vec<u32>, String> {
    let setup = "const TensorMap from{{(u64)x, 4, 2, 128, 0, {32, 8}, {32, 8}, {4, 128}}};
        const bool first = t == 0 && cluster_rank() == 0;
        const auto ready = [&] { if (t == 0) mbarrier_init(1024, 1); barrier(); cluster_barrier(); };
        const auto receive = [&](u32 bytes, u32 parity) { if (t == 0) mbarrier_expect(1024, bytes); mbarrier_wait(1024, parity); };";
    crate::run_blocks(2, 64, 2048, &format!("{setup} {body}"), seed)
}

refused! {
    in_a_pair;
    message_to_a_block_that_is_not_ready: "if (first) post(0, 1024, {}); cluster_barrier(); ready();" => "uninitialised";
    message_to_a_block_that_has_exited: "ready(); if (cluster_rank() == 1) return; cluster_barrier(); if (first) post(0, 1024, {});"
        => "the other block of the cluster has exited";
    message_never_waited_for: "ready(); if (first) post(0, 1024, {}); sync_warp(); cluster_barrier();" => "exit with work in flight";
    message_over_one_that_is_unread: "ready(); if (first) post(0, 1024, {}), post(0, 1024, {}); if (cluster_rank() == 1) receive(32, 0);"
        => "missing wait";
    multicast_into_a_slot_in_use:
        "poke(t, t); async_fence(); ready(); if (cluster_rank() == 1) peek(t), async_fence(); if (first) tma_load_multicast<2>(0, from, 1024, {0, 0}); receive(1024, 0);"
        => "missing wait" | "shared-memory race";
    cluster_barrier_that_one_block_cannot_reach: "ready(); if (cluster_rank() == 0) mbarrier_wait(1024, 0); cluster_barrier();" => "deadlock";
}

accepted! {
    in_a_pair;
    messages_reach_the_other_block:
        "ready(); if (first) post(0, 1024, {5, 6, 7, 8}); if (cluster_rank() == 1) receive(16, 0), put(y + t, peek(t % 4));"
        => |t| 5 + t % 4;
    a_multicast_lands_in_both:
        "ready(); if (first) tma_load_multicast<2>(0, from, 1024, {0, 0}); receive(1024, 0);
         if (t / 32 == cluster_rank()) put(y + t, peek(t % 32));" => |t| t % 32;
}
