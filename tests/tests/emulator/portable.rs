//! Barriers, memory, `cp.async` and `mma`.

use crate::run;

refused! {
    run;
    barrier_short_of_threads: "named_barrier(1 + t / 32, 64);" => "deadlock";
    lock_never_released: "while (atomic_swap(y, 1u)) {}" => "deadlock";
    warp_skips_barrier: "if (t < 32) barrier();" => "divergent barrier";
    lane_skips_barrier: "if (t != 5) barrier();" => "divergent barrier";
    warps_at_two_barriers: "if (t < 32) barrier(); else barrier();" => "divergent barrier";
    lane_skips_shuffle: "if (t != 5) shuffle_xor(t, 1);" => "divergent shuffle";
    lanes_at_two_shuffles: "if (t & 1) shuffle(t, 0); else shuffle(t, 1);" => "divergent shuffle";

    load_beside_earlier_launch: "get(x); follow_earlier_launch();" => "missing wait";
    exit_beside_earlier_launch: "if (t < 32) follow_earlier_launch();" => "missing wait";

    misaligned_global_vector: "load(x + 1, true, repeat<4>(0u));" => "misaligned";
    misaligned_shared_vector: "write_shared(8, repeat<4>(0u));" => "misaligned";
    misaligned_copy: "fetch(t, x + 1);" => "misaligned";
    load_past_the_end: "load((u8*)y + 4096, true, repeat<1>((u8)0));" => "access outside";
    store_to_null: "put(nullptr, 1);" => "access outside";
    store_to_shared_argument: "put(x + t, 1);" => "write to a shared argument";
    atomic_on_shared_argument: "atomic_add(x, 1u);" => "write to a shared argument";

    shared_past_the_end: "peek(256);" => "out of range";
    shared_before_the_start: "poke(-1, 0);" => "out of range";
    shared_never_written: "poke(t, t); barrier(); peek(t + 1);" => "uninitialised";
    shared_read_after_write: "poke(t, 0); barrier(); poke(t, t); peek(t ^ 32);" => "shared-memory race";
    shared_write_after_read: "poke(t, t); barrier(); peek(0); if (t == 0) poke(0, 9);" => "shared-memory race";
    shared_write_after_write: "poke(0, t);" => "shared-memory race";
    shuffle_is_no_barrier: "poke(t, t); shuffle(t, 0); peek(t ^ 1);" => "shared-memory race";
    warp_barrier_spares_other_warps: "poke(t, 0); barrier(); poke(t, t); sync_warp(); peek(t ^ 32);" => "shared-memory race";

    global_read_after_write: "put(y + t, t); get(y + 63 - t);" => "unordered global";
    global_write_after_read: "get(y); if (t == 7) put(y, 1);" => "unordered global";
    global_stores_of_two_instructions: "put(y + t, 1); put(y + (t ^ 1), 2);" => "unordered global";
    plain_read_beside_atomics: "atomic_add(y, 1u); if (t == 7) get(y);" => "unordered global";

    copy_never_waited_for: "fetch(t, x); copy_commit();" => "exit with work in flight";
    copy_never_committed: "fetch(t, x); copy_wait<0>(); peek(4 * t);" => "missing wait";
    copy_one_group_short: "fetch(t, x); copy_commit(); copy_wait<1>(); barrier(); peek(0);" => "missing wait";
    copy_read_with_no_barrier: "fetch(t, x); copy_commit(); barrier(); copy_wait<0>(); peek(4 * (t ^ 1));"
        => "missing wait" | "shared-memory race";
    copy_over_data_in_use: "poke(4 * t, t); barrier(); peek(4 * (t ^ 32)); fetch(t, x); copy_commit(); copy_wait<0>();"
        => "missing wait" | "shared-memory race";

    signed_overflow: "put(y + t, t * 0x7fffffff);" => "undefined behaviour";
    division_by_zero: "put(y + t, 1 / t);" => "undefined behaviour";
    register_past_the_end: "u32 r[4] = {}; put(y + t, r[t]);" => "undefined behaviour";
    unknown_inline_ptx: r#"u32 r; TK_INLINE_PTX("bfind.u32 %0, %1;", "=r"(r), "r"(t));"# => "not emulated";
}

accepted! {
    run;
    exchange_through_shared: "poke(t, t); barrier(); put(y + t, peek(63 - t));" => |t| 63 - t;
    exchange_within_warps: "poke(t, t); sync_warp(); put(y + t, peek(t ^ 1));" => |t| t ^ 1;
    exchange_through_global: "put(y + 64 + t, t); barrier(); put(y + t, get(y + 127 - t));" => |t| 63 - t;
    producer_and_consumer:
        "if (t < 32) { poke(t, t + 1); named_arrive(1, 64); }
         else { named_barrier(1, 64); put(y + t, peek(t - 32)); }" => |t: u32| t.saturating_sub(31);
    shuffles: "put(y + t, shuffle_xor(t, 3) + 100 * shuffle(t, 2));" => |t| (t ^ 3) + 100 * (t / 32 * 32 + 2);
    votes: "put(y + t, barrier_any<0, 0>(t == 40) + 2 * barrier_any<0, 0>(false));" => |_| 1;
    scatter_with_duplicates: "put(y + 64, t); barrier(); put(y + t, get(y + 64) < 64);" => |_| 1;
    copies_of_one_value: "poke(0, 7); barrier(); put(y + t, peek(0));" => |_| 7;
    atomics: "atomic_add(y + 64, 2u); barrier(); put(y + t, get(y + 64));" => |_| 128;
    masked_accesses: "put(y + t, load((u32*)nullptr, false, repeat<1>(5u))[0]);" => |_| 5;
    copies_fill_with_zeros:
        "copy_async<16>(16 * t, x + 4 * t, t % 2 * 8); copy_commit(); copy_commit();
         copy_wait<1>(); barrier(); put(y + t, peek(4 * (t ^ 1) + 1) + peek(4 * t + 2));"
        => |t| if t % 2 == 0 { 4 * (t ^ 1) + 1 } else { 0 };
    inline_ptx: r#"u32 r; TK_INLINE_PTX("mad.lo.u32 %0, %2, 0x10, %1;", "=r"(r), "r"(3), "r"(t)); put(y + t, r);"#
        => |t| 16 * t + 3;
    matrices_round_trip:
        "fetch(t, x); copy_commit(); copy_wait<0>(); barrier();
         u32 r[4]; load_matrices<4, true>(r, 16 * t); barrier();
         machine::store_matrices(16 * (t ^ 8), r, 4, true); barrier(); put(y + t, peek(t));" => |t| t ^ 32;
    // Registers 0 and 2 of A are also the B that is the transpose of its first eight rows.
    matrix_product:
        "for (i32 i = t; i < 256; i += 64) write_shared(2 * i, repeat<1>(cast<f16>(i / 64 * (i % 64 % 5))));
         barrier();
         u32 a[4]; load_matrices<4, false>(a, t % 32 * 16);
         f32 c[4] = {0, 0, 0, 1};
         mma<f16>(c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], a[0], a[2]);
         put(y + t, c[3]);"
        => |t| {
            let a = |row: u32, k: u32| (row / 8 + k / 8 * 2) * ((row % 8 * 8 + k % 8) % 5);
            1 + (0..16).map(|k| a(t % 32 / 4 + 8, k) * a(t % 4 * 2 + 1, k)).sum::<u32>()
        };
}

#[test]
fn seeds_give_the_reverse_a_shuffled_and_the_forward_order() {
    let order = |seed| run("put(y + t, atomic_add(y + 64, 1u));", seed).unwrap()[..64].to_vec();
    let forward: Vec<u32> = (0..64).collect();
    assert!(order(0).iter().eq(forward.iter().rev()));
    assert!(order(1) != order(0) && order(1) != forward && order(1) != order(4));
    assert_eq!(order(1), order(1));
    assert_eq!(order(2), forward);
}

#[test]
fn errors_name_the_threads_the_argument_and_the_line() {
    let error = run("if (t == 3) put(y + 2, 1);\n if (t == 40) get(y + 2);", 2).unwrap_err();
    assert!(error.contains("thread 40 reads byte 8 of `y`, which thread 3 wrote"), "{error}");
    assert!(error.contains("probe.rs:2"), "{error}");
}

#[test]
fn half_precision_conversions_agree_with_the_half_crate() {
    use tile_kernel::prelude::{bf16, f16};

    let input = "const f32 v = t == 63 ? 1e30f : (t % 2 ? -2049 : 2051) * ::exp2(t - 50.0f);";
    let body = "const u32 pair = narrow_pair<f16>(v, 0) | narrow_pair<bf16>(0, v); \
        put(y + t, pair); put(y + 64 + t, float_bits(widen(f16{(u16)pair})));";
    let y = run(&format!("{input} {body}"), 0).unwrap();
    for t in 0..64 {
        let v = if t == 63 { 1e30 } else { [2051.0, -2049.0][t % 2] * (t as f32 - 50.0).exp2() };
        let (half, brain) = (f16::from_f32(v), bf16::from_f32(v));
        assert_eq!(y[t], u32::from(half.to_bits()) | u32::from(brain.to_bits()) << 16, "{v}");
        assert_eq!(y[64 + t], half.to_f32().to_bits(), "{v}");
    }
}
