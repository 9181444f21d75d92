//! mbarriers, TMA and `wgmma`.

/// `from` and `to` map `x` and `y` as 8 rows of 30 words, 32 apart, in boxes of 8 rows of 128
/// bytes. The mbarriers at 1024 and 1032 count to 1 and 2.
fn with_maps(body: &str, seed: u64) -> Result<Vec<u32>, String> {
    let setup = "const TensorMap from{{(u64)x, 4, 2, 128, 0, {30, 8}, {32, 8}, {4, 128}}};
        const TensorMap to{{(u64)y, 4, 2, 128, 0, {30, 8}, {32, 8}, {4, 128}}};
        const auto request = [&](i32 row) { mbarrier_expect(1024, 1024); tma_load<2>(0, from, 1024, {0, row}); };
        const auto fill = [&] { for (i32 i = t; i < 256; i += 64) poke(i, i + 1); };
        if (t == 0) mbarrier_init(1024, 1), mbarrier_init(1032, 2);
        barrier();";
    crate::run_blocks(1, 64, 2048, &format!("{setup} {body}"), seed)
}

/// One warpgroup, with a 64 by 64 matrix of `f16` swizzled at 0, whose elements are [`element`].
fn with_matrix(body: &str, seed: u64) -> Result<Vec<u32>, String> {
    let setup = "const auto fill = [&](i32 plus) {
          for (i32 i = t; i < 4096; i += 128)
            write_shared(2 * i ^ (i / 64 % 8) << 4, repeat<1>(cast<f16>((i / 64 * 3 + i % 64) % 7 + plus)));
        };
        fill(0); async_fence(); barrier();
        const u64 m = describe<128, 8192>(0);
        f32 d[8] = {};
        const auto start = [&] { wgmma_fence(); Wgmma<16>::shared<f16, false, false>(d, m, m, true); wgmma_commit(); };
        const auto finish = [&] { wgmma_wait<0>(); for (f32& sum : d) pin(sum); put(y + (t + 192) % 256, d[7]); };";
    crate::run_blocks(1, 128, 8192, &format!("{setup} {body}"), seed)
}

fn element(row: u32, column: u32) -> u32 {
    (row * 3 + column) % 7
}

/// The sum of `term(row, column, k)` that `d[7]` holds in thread `64 + t`.
fn last_sum(t: u32, depth: u32, term: fn(u32, u32, u32) -> u32) -> u32 {
    (0..depth).map(|k| term((2 + t / 32) * 16 + 8 + t % 32 / 4, 9 + t % 4 * 2, k)).sum()
}

refused! {
    with_maps;
    registers_for_half_a_warpgroup: "shrink_registers<40>();" => "divergent setmaxnreg";
    mbarrier_never_initialised: "mbarrier_arrive(1040);" => "uninitialised";
    mbarrier_short_of_arrivals: "if (t == 0) mbarrier_arrive(1032); mbarrier_wait(1032, 0);" => "deadlock";
    mbarrier_short_of_bytes: "if (t == 0) mbarrier_expect(1024, 16); mbarrier_wait(1024, 0);" => "deadlock";
    too_many_bytes: "if (t == 0) mbarrier_expect(1024, 512), tma_load<2>(0, from, 1024, {0, 0}); mbarrier_wait(1024, 0);"
        => "an mbarrier gets 512 more";
    map_that_starts_before_its_tensor:
        "const TensorMap early{{(u64)x - (1ull << 32), 4, 3, 128, 0, {30, 8, 2}, {32, 8, 1}, {4, 128, 1ull << 32}}};
        if (t == 0) mbarrier_expect(1024, 1024), tma_load<3>(0, early, 1024, {0, 0, 1}); mbarrier_wait(1024, 0);"
        => "access outside the arguments";
    box_never_waited_for: "if (t == 0) request(0);" => "exit with work in flight";
    box_read_at_the_wrong_parity: "if (t == 0) request(0); barrier(); mbarrier_wait(1024, 1); peek(t);" => "missing wait";
    box_read_by_a_warp_that_did_not_wait: "if (t == 0) request(0); barrier(); if (t < 32) mbarrier_wait(1024, 0); peek(t);"
        => "missing wait" | "shared-memory race";
    slot_refilled_while_in_use:
        "if (t == 0) request(0); mbarrier_wait(1024, 0); barrier(); peek(t); async_fence(); if (t == 0) request(1); mbarrier_wait(1024, 1);"
        => "missing wait" | "shared-memory race";
    slot_refilled_with_no_fence:
        "if (t == 0) request(0); mbarrier_wait(1024, 0); peek(t); barrier(); if (t == 0) request(1); mbarrier_wait(1024, 1);"
        => "missing async_fence";
    box_loaded_over_unfenced_writes: "fill(); barrier(); if (t == 0) request(0); mbarrier_wait(1024, 0);" => "missing async_fence";
    box_at_an_odd_column: "if (t == 0) tma_load<2>(0, from, 1024, {1, 0});" => "misaligned";
    box_stored_with_no_fence: "fill(); barrier(); if (t == 0) tma_store<false, 2>(to, 0, {0, 0});" => "missing async_fence";
    box_store_never_waited_for: "fill(); async_fence(); barrier(); if (t == 0) tma_store<false, 2>(to, 0, {0, 0}), tma_store_commit();"
        => "exit with work in flight";
    box_overwritten_before_it_is_read:
        "fill(); async_fence(); barrier(); if (t == 0) tma_store<false, 2>(to, 0, {0, 0}), tma_store_commit(), tma_store_wait<1>(), poke(0, 0);"
        => "missing wait";
    stored_box_read_back:
        "fill(); async_fence(); barrier(); if (t == 0) tma_store<false, 2>(to, 0, {0, 0}), tma_store_commit(), tma_store_wait<0>(), get(y);"
        => "unordered global";
}

accepted! {
    with_maps;
    boxes_are_swizzled_and_filled_with_zeros:
        "if (t == 0) request(-1); mbarrier_wait(1024, 0); put(y + t, peek(t ^ t / 32 * 4));"
        => |t| if (32..62).contains(&t) { t - 32 } else { 0 };
    ring_of_one_slot:
        "u32 total = 0;
         for (i32 row = 0; row < 4; row++) {
           if (t == 0) mbarrier_wait(1032, row & 1 ^ 1), request(row);
           mbarrier_wait(1024, row & 1); total += peek(t % 16); async_fence(); sync_warp();
           if (t % 32 == 0) mbarrier_arrive(1032);
         }
         put(y + t, total);" => |t| 4 * (t % 16) + 6 * 32;
    stores_write_whole_chunks:
        "fill(); barrier(); if (t == 0) async_fence(), tma_store<false, 2>(to, 0, {0, 0}), tma_store_commit(), tma_store_wait<0>();"
        => |t| (t ^ (t / 32 * 4)) + 1;
}

refused! {
    with_matrix;
    registers_traded_within_a_warpgroup: "if (t < 64) grow_registers<240>(); else shrink_registers<40>();" => "divergent setmaxnreg";
    product_never_waited_for: "start();" => "exit with work in flight";
    accumulators_pinned_too_soon: "start(); wgmma_wait<1>(); pin(d[0]);" => "missing wait";
    accumulators_changed_in_flight: "start(); d[0] *= 2; finish();" => "missing wait";
    operand_changed_in_flight: "start(); barrier(); fill(1); finish();" => "missing wait";
    operand_changed_under_other_warps: "start(); finish(); fill(1);" => "shared-memory race";
    operand_written_with_no_fence: "fill(1); barrier(); start(); finish();" => "missing async_fence";
    product_with_no_fence: "Wgmma<16>::shared<f16, false, false>(d, m, m, true);" => "missing wgmma_fence";
    product_by_part_of_a_warpgroup: "if (t < 96) start(), finish();" => "divergent wgmma";
}

accepted! {
    with_matrix;
    products_chain_through_copies:
        "start(); f32 e[8]; for (i32 i = 0; i < 8; i++) e[i] = d[i];
         Wgmma<16>::shared<f16, false, false>(e, displace(m, 32), displace(m, 32), true); wgmma_commit();
         for (i32 i = 0; i < 8; i++) d[i] = e[i];
         finish();" => |t| last_sum(t, 32, |i, j, k| element(i, k) * element(j, k));
    turned_operands:
        "d[7] = 9; wgmma_fence(); Wgmma<16>::shared<f16, true, true>(d, m, m, false); wgmma_commit(); finish();"
        => |t| last_sum(t, 16, |i, j, k| element(k, i) * element(k, j));
    operand_in_registers:
        "u32 a[4]; load_matrices<4, false>(a, (t / 32 * 16 + t % 16) * 128 + (t / 16 % 2 ^ t % 8) * 16);
         wgmma_fence(); Wgmma<16>::registers<f16, true>(d, a, m, true); wgmma_commit(); finish();"
        => |t| last_sum(t, 16, |i, j, k| element(i, k) * element(k, j));
}
