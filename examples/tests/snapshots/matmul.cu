// T = bf16, BM = 128, BN = 128, BK = 64, warps = 4, stages = 3
TK_WGMMA(128)
extern "C" __global__ void __launch_bounds__(256, 2) matmul_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> a_a0,
    const tk::Tensor<const bf16, 2> b_a1,
    const tk::Tensor<bf16, 2> out_a2,
    const TK_GRID_CONSTANT tk::TensorMap a_a0_map0,
    const TK_GRID_CONSTANT tk::TensorMap b_a1_map1,
    const TK_GRID_CONSTANT tk::TensorMap out_a2_map2,
    const u32 mapped) {
  const i32 tid = tk::thread_id() & 127;
  const i32 warp = tk::warp_id();
  tk::Ring<3, 114688> ring0;
  tk::Ring<3, 114736> ring1;
  tk::Programs<114784, false> programs;
  if (warp >= 4) {
    if (warp == 4) {
      if (tk::elect()) {
        ring0.init(1, 4);
        ring1.init(1, 4);
        programs.init(4);
        tk::mbarrier_publish();
        tk::prefetch_map(a_a0_map0);
        tk::prefetch_map(b_a1_map1);
        tk::prefetch_map(out_a2_map2);
      }
      tk::sync_warp();
      tk::named_arrive(4, 160);
    }
    tk::shrink_registers<40>();
    if (warp == 4 && tk::elect()) {
      TK_ROLLED while (programs.take<false>(launch)) {
#line 9 "ops/src/kernels/tile_order.rs"
        const u64 down_9 = tk::div_ceil(a_a0.dim[0], 128ull);
        const u64 across_13 = tk::div_ceil(b_a1.dim[1], 128ull);
#line 24
        const u64 v16 = across_13 * 16ull;
        const bool v18 = v16 != 0ull;
        if (TK_RARELY(!v18)) { tk::report(launch, 1); goto leave_loading; }
        const u32 v88 = u32(u64(programs.id[0]));
        const u32 v89 = u32(tk::min(v16, 4294967295ull));
        const u64 first_21 = u64(tk::div(v88, v89)) * 16ull;
        if (TK_RARELY(!v18)) { tk::report(launch, 2); goto leave_loading; }
        const u32 v92 = tk::rem(v88, v89);
#line 25
        const u64 depth_30 = tk::min(down_9 - first_21, 16ull);
#line 26
        const bool v32 = depth_30 != 0ull;
        if (TK_RARELY(!v32)) { tk::report(launch, 3); goto leave_loading; }
        const u32 v94 = u32(depth_30);
        const u64 row_34 = first_21 + u64(tk::rem(v92, v94));
        if (TK_RARELY(!v32)) { tk::report(launch, 4); goto leave_loading; }
        const u64 col_98 = u64(tk::div(v92, v94));
#line 15
        const u64 row_39 = row_34 * 128ull;
        const u64 col_41 = col_98 * 128ull;
#line 24 "ops/src/kernels/matmul.rs"
        for (u64 at_46 = 0ull; at_46 < a_a0.dim[1]; at_46 += 64ull) {
#line 25
          const i32 slot_113 = ring0.producer_acquire();
          tk::mbarrier_expect(ring0.full(slot_113), 16384);
          tk::tma_load(slot_113 * 16384 + 0, a_a0_map0, ring0.full(slot_113), {tk::coordinate(at_46), tk::coordinate(row_39)});
          const i32 slot_115 = ring1.producer_acquire();
          tk::mbarrier_expect(ring1.full(slot_115), 16384);
          TK_UNROLL for (i32 i = 0; i < 2; i++) tk::tma_load(slot_115 * 16384 + 49152 + (i * 8192), b_a1_map1, ring1.full(slot_115), {tk::coordinate(col_41) + (i * 64), tk::coordinate(at_46)});
        }
      }
      leave_loading:
      programs.leave(launch);
    }
  } else {
    tk::named_barrier(4, 160);
    tk::grow_registers<216>();
    TK_EACH_PROGRAM(programs.next()) {
#line 9 "ops/src/kernels/tile_order.rs"
      const u64 down_9 = tk::div_ceil(a_a0.dim[0], 128ull);
      const u64 across_13 = tk::div_ceil(b_a1.dim[1], 128ull);
#line 24
      const u64 v16 = across_13 * 16ull;
      const bool v18 = v16 != 0ull;
      if (TK_RARELY(!v18)) { tk::report(launch, 5); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v88 = u32(u64(programs.id[0]));
      const u32 v89 = u32(tk::min(v16, 4294967295ull));
      const u64 first_21 = u64(tk::div(v88, v89)) * 16ull;
      if (TK_RARELY(!v18)) { tk::report(launch, 6); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v92 = tk::rem(v88, v89);
#line 25
      const u64 depth_30 = tk::min(down_9 - first_21, 16ull);
#line 26
      const bool v32 = depth_30 != 0ull;
      if (TK_RARELY(!v32)) { tk::report(launch, 7); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v94 = u32(depth_30);
      const u64 row_34 = first_21 + u64(tk::rem(v92, v94));
      if (TK_RARELY(!v32)) { tk::report(launch, 8); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u64 col_98 = u64(tk::div(v92, v94));
#line 15
      const u64 row_39 = row_34 * 128ull;
      const u64 col_41 = col_98 * 128ull;
#line 24 "ops/src/kernels/matmul.rs"
      f32 acc_47[128];
      TK_UNROLL for (i32 i = 0; i < 128; i++) acc_47[i] = 0.0f;
      i32 last_slot_118;
      last_slot_118 = -1;
      i32 last_slot_121;
      last_slot_121 = -1;
      TK_ROLLED for (u64 at_46 = 0ull; at_46 < a_a0.dim[1]; at_46 += 64ull) {
#line 25
        const i32 slot_113 = ring0.consumer_wait();
        const i32 slot_115 = ring1.consumer_wait();
        f32 acc_99[128];
        TK_UNROLL for (i32 i = 0; i < 2; i++) TK_UNROLL for (i32 j = 0; j < 64; j++) acc_99[j + i * 64] = acc_47[(j & 1) + ((j & 60) >> 1) + (j & 2) * 16 + i * 64];
        {
          const u64 b = tk::describe<128, 8192>(slot_115 * 16384 + 49152 + 0);
          const u64 a = tk::describe<128, 16>(slot_113 * 16384 + 0);
          tk::wgmma_fence();
          TK_UNROLL for (i32 k = 0; k < 4; k++) TK_UNROLL for (i32 m = 0; m < 2; m++) tk::Wgmma<128>::shared<bf16, false, true>(acc_99 + m * 64, tk::displace(a, k * 32 + m * 8192), tk::displace(b, k * 2048), true);
          tk::wgmma_commit();
        }
        tk::wgmma_wait<1>();
        ring0.consumer_release(last_slot_118);
        ring1.consumer_release(last_slot_121);
        TK_UNROLL for (i32 i = 0; i < 128; i++) acc_47[i] = acc_99[(i & 65) + ((i & 32) >> 4) + (i & 30) * 2];
        last_slot_118 = slot_113;
        last_slot_121 = slot_115;
      }
#line 24
      tk::wgmma_wait<0>();
      TK_UNROLL for (i32 i = 0; i < 128; i++) tk::pin(acc_47[i]);
      ring0.consumer_release(last_slot_118);
      ring1.consumer_release(last_slot_121);
#line 27
      tk::Packed<bf16, 128> v79;
      TK_UNROLL for (i32 i = 0; i < 64; i++) v79.words[i] = tk::narrow_pair<bf16>(acc_47[i * 2], acc_47[i * 2 + 1]);
      {
        const i32 piece = 0, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v79.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2 & 1, out_a2, staging, {row_39 + (warp * 16 + (piece & 2) * 32), col_41 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 1, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v79.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2 & 1, out_a2, staging, {row_39 + (warp * 16 + (piece & 2) * 32), col_41 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 2, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v79.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2 & 1, out_a2, staging, {row_39 + (warp * 16 + (piece & 2) * 32), col_41 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 3, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v79.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2 & 1, out_a2, staging, {row_39 + (warp * 16 + (piece & 2) * 32), col_41 + ((piece & 1) * 64)});
      }
    }
    tk::wgmma_wait<0>(); tk::wait_for_staging<0>();
  }
}
