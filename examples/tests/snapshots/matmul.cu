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
    tk::follow_earlier_launch();
    if (warp == 4 && tk::elect()) {
      TK_ROLLED while (programs.take<false>(launch)) {
#line 37 "ops/src/bodies/product.rs"
        const bool v10 = ((a_a0.dim[0] == out_a2.dim[0]) && (a_a0.dim[1] == b_a1.dim[0])) && (b_a1.dim[1] == out_a2.dim[1]);
#line 36
        if (TK_RARELY(!v10)) { tk::report(launch, 1); goto leave_loading; }
#line 9 "ops/src/bodies/tile_order.rs"
        const u64 down_14 = tk::div_ceil(out_a2.dim[0], 128ull);
        const u64 across_18 = tk::div_ceil(out_a2.dim[1], 128ull);
#line 24
        const u64 v21 = across_18 * 16ull;
        const bool v23 = v21 != 0ull;
        if (TK_RARELY(!v23)) { tk::report(launch, 2); goto leave_loading; }
        const u32 v93 = u32(u64(programs.id[0]));
        const u32 v94 = u32(tk::min(v21, 4294967295ull));
        const u64 first_26 = u64(tk::div(v93, v94)) * 16ull;
        if (TK_RARELY(!v23)) { tk::report(launch, 3); goto leave_loading; }
        const u32 v97 = tk::rem(v93, v94);
#line 25
        const u64 depth_35 = tk::min(down_14 - first_26, 16ull);
#line 26
        const bool v37 = depth_35 != 0ull;
        if (TK_RARELY(!v37)) { tk::report(launch, 4); goto leave_loading; }
        const u32 v99 = u32(depth_35);
        const u64 row_39 = first_26 + u64(tk::rem(v97, v99));
        if (TK_RARELY(!v37)) { tk::report(launch, 5); goto leave_loading; }
        const u64 col_103 = u64(tk::div(v97, v99));
#line 15
        const u64 row_44 = row_39 * 128ull;
        const u64 col_46 = col_103 * 128ull;
#line 60 "ops/src/bodies/product.rs"
        for (u64 at_51 = 0ull; at_51 < a_a0.dim[1]; at_51 += 64ull) {
#line 62
          const i32 slot_118 = ring0.producer_acquire();
          tk::mbarrier_expect(ring0.full(slot_118), 16384);
          tk::tma_load(slot_118 * 16384 + 0, a_a0_map0, ring0.full(slot_118), {tk::coordinate(at_51), tk::coordinate(row_44)});
#line 63
          const i32 slot_120 = ring1.producer_acquire();
          tk::mbarrier_expect(ring1.full(slot_120), 16384);
          TK_UNROLL for (i32 i = 0; i < 2; i++) tk::tma_load(slot_120 * 16384 + 49152 + (i * 8192), b_a1_map1, ring1.full(slot_120), {tk::coordinate(col_46) + (i * 64), tk::coordinate(at_51)});
        }
      }
      leave_loading:
      programs.leave(launch);
    }
  } else {
    tk::unaligned_barrier(4, 160);
    tk::grow_registers<216>();
    tk::follow_earlier_launch();
    TK_EACH_PROGRAM(programs.next()) {
#line 37
      const bool v10 = ((a_a0.dim[0] == out_a2.dim[0]) && (a_a0.dim[1] == b_a1.dim[0])) && (b_a1.dim[1] == out_a2.dim[1]);
#line 36
      if (TK_RARELY(!v10)) { tk::report(launch, 6); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
#line 9 "ops/src/bodies/tile_order.rs"
      const u64 down_14 = tk::div_ceil(out_a2.dim[0], 128ull);
      const u64 across_18 = tk::div_ceil(out_a2.dim[1], 128ull);
#line 24
      const u64 v21 = across_18 * 16ull;
      const bool v23 = v21 != 0ull;
      if (TK_RARELY(!v23)) { tk::report(launch, 7); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v93 = u32(u64(programs.id[0]));
      const u32 v94 = u32(tk::min(v21, 4294967295ull));
      const u64 first_26 = u64(tk::div(v93, v94)) * 16ull;
      if (TK_RARELY(!v23)) { tk::report(launch, 8); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v97 = tk::rem(v93, v94);
#line 25
      const u64 depth_35 = tk::min(down_14 - first_26, 16ull);
#line 26
      const bool v37 = depth_35 != 0ull;
      if (TK_RARELY(!v37)) { tk::report(launch, 9); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u32 v99 = u32(depth_35);
      const u64 row_39 = first_26 + u64(tk::rem(v97, v99));
      if (TK_RARELY(!v37)) { tk::report(launch, 10); tk::wgmma_wait<0>(); tk::wait_for_staging<0>(); return; }
      const u64 col_103 = u64(tk::div(v97, v99));
#line 15
      const u64 row_44 = row_39 * 128ull;
      const u64 col_46 = col_103 * 128ull;
#line 60 "ops/src/bodies/product.rs"
      f32 acc_52[128];
      TK_UNROLL for (i32 i = 0; i < 128; i++) acc_52[i] = 0.0f;
      i32 last_slot_123;
      last_slot_123 = -1;
      i32 last_slot_126;
      last_slot_126 = -1;
      TK_ROLLED for (u64 at_51 = 0ull; at_51 < a_a0.dim[1]; at_51 += 64ull) {
#line 62
        const i32 slot_118 = ring0.consumer_wait();
#line 63
        const i32 slot_120 = ring1.consumer_wait();
#line 61
        f32 acc_104[128];
        TK_UNROLL for (i32 i = 0; i < 2; i++) TK_UNROLL for (i32 j = 0; j < 64; j++) acc_104[j + i * 64] = acc_52[(j & 1) + ((j & 60) >> 1) + (j & 2) * 16 + i * 64];
        {
          const u64 b = tk::describe<128, 8192>(slot_120 * 16384 + 49152 + 0);
          const u64 a = tk::describe<128, 16>(slot_118 * 16384 + 0);
          tk::wgmma_fence();
          TK_UNROLL for (i32 k = 0; k < 4; k++) TK_UNROLL for (i32 m = 0; m < 2; m++) tk::Wgmma<128>::shared<bf16, false, true>(acc_104 + m * 64, tk::displace(a, k * 32 + m * 8192), tk::displace(b, k * 2048), true);
          tk::wgmma_commit();
        }
        tk::wgmma_wait<1>();
        ring0.consumer_release(last_slot_123);
        ring1.consumer_release(last_slot_126);
        TK_UNROLL for (i32 i = 0; i < 128; i++) acc_52[i] = acc_104[(i & 65) + ((i & 32) >> 4) + (i & 30) * 2];
        last_slot_123 = slot_118;
        last_slot_126 = slot_120;
      }
#line 60
      tk::wgmma_wait<0>();
      TK_UNROLL for (i32 i = 0; i < 128; i++) tk::pin(acc_52[i]);
      ring0.consumer_release(last_slot_123);
      ring1.consumer_release(last_slot_126);
#line 22 "ops/src/kernels/matmul.rs"
      tk::Packed<bf16, 128> v84;
      TK_UNROLL for (i32 i = 0; i < 64; i++) v84.words[i] = tk::narrow_pair<bf16>(acc_52[i * 2], acc_52[i * 2 + 1]);
#line 42 "ops/src/bodies/product.rs"
      {
        const i32 piece = 0, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v84.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2, out_a2, staging, {row_44 + (warp * 16 + (piece & 2) * 32), col_46 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 1, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v84.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2, out_a2, staging, {row_44 + (warp * 16 + (piece & 2) * 32), col_46 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 2, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v84.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2, out_a2, staging, {row_44 + (warp * 16 + (piece & 2) * 32), col_46 + ((piece & 1) * 64)});
      }
      {
        const i32 piece = 3, staging = 98304 + (piece % 2 + warp * 2) * 2048;
        tk::wait_for_staging<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v84.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_staged<16, 64, 0, false>(out_a2_map2, mapped >> 2, out_a2, staging, {row_44 + (warp * 16 + (piece & 2) * 32), col_46 + ((piece & 1) * 64)});
      }
    }
    tk::wgmma_wait<0>(); tk::wait_for_staging<0>();
  }
}
