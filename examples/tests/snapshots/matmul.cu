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
  if (warp >= 4) {
    if (warp == 4) {
      if (tk::elect()) {
        tk::prefetch_map(a_a0_map0);
        tk::prefetch_map(b_a1_map1);
        tk::prefetch_map(out_a2_map2);
        ring0.init(4);
        ring1.init(4);
        tk::mbarrier_publish();
      }
      tk::sync_warp();
      tk::named_arrive(4, 160);
    }
    tk::shrink_registers<40>();
    if (warp == 4 && tk::elect()) {
      TK_ROLLED for (tk::Programs programs; programs.next(launch);) {
#line 10 "examples/src/kernels/tile_order.rs"
        const u64 band_tiles_11 = tk::div_ceil(out_a2.dim[1], 128ull) * 16ull;
#line 11
        const bool v14 = band_tiles_11 != 0ull;
        if (TK_RARELY(!v14)) { tk::report(launch, 1); return; }
        const u32 v86 = u32(u64(programs.id[0]));
        const u32 v87 = u32(tk::min(band_tiles_11, 4294967295ull));
        const u64 top_17 = u64(tk::div(v86, v87)) * 16ull;
        if (TK_RARELY(!v14)) { tk::report(launch, 2); return; }
        const u32 v90 = tk::rem(v86, v87);
#line 12
        const u64 depth_28 = tk::min(tk::div_ceil(out_a2.dim[0], 128ull) - top_17, 16ull);
#line 13
        const bool v30 = depth_28 != 0ull;
        if (TK_RARELY(!v30)) { tk::report(launch, 3); return; }
        const u32 v92 = u32(depth_28);
        const u64 row_34 = (top_17 + u64(tk::rem(v90, v92))) * 128ull;
        if (TK_RARELY(!v30)) { tk::report(launch, 4); return; }
        const u64 col_39 = u64(tk::div(v90, v92)) * 128ull;
#line 23 "examples/src/kernels/matmul.rs"
        for (u64 k_44 = 0ull; k_44 < a_a0.dim[1]; k_44 += 64ull) {
#line 24
          const i32 slot_111 = ring0.reserve(16384);
          tk::box_load(slot_111 * 16384 + 0, a_a0_map0, ring0.landed(slot_111), {tk::coordinate(k_44), tk::coordinate(row_34)});
          const i32 slot_113 = ring1.reserve(16384);
          TK_UNROLL for (i32 i = 0; i < 2; i++) tk::box_load(slot_113 * 16384 + 49152 + (i * 8192), b_a1_map1, ring1.landed(slot_113), {tk::coordinate(col_39) + (i * 64), tk::coordinate(k_44)});
        }
      }
    }
  } else {
    tk::named_barrier(4, 160);
    tk::grow_registers<216>();
    TK_ROLLED for (tk::Programs programs; programs.next(launch);) {
#line 10 "examples/src/kernels/tile_order.rs"
      const u64 band_tiles_11 = tk::div_ceil(out_a2.dim[1], 128ull) * 16ull;
#line 11
      const bool v14 = band_tiles_11 != 0ull;
      if (TK_RARELY(!v14)) { tk::report(launch, 5); tk::wgmma_wait<0>(); tk::await_boxes<0>(); return; }
      const u32 v86 = u32(u64(programs.id[0]));
      const u32 v87 = u32(tk::min(band_tiles_11, 4294967295ull));
      const u64 top_17 = u64(tk::div(v86, v87)) * 16ull;
      if (TK_RARELY(!v14)) { tk::report(launch, 6); tk::wgmma_wait<0>(); tk::await_boxes<0>(); return; }
      const u32 v90 = tk::rem(v86, v87);
#line 12
      const u64 depth_28 = tk::min(tk::div_ceil(out_a2.dim[0], 128ull) - top_17, 16ull);
#line 13
      const bool v30 = depth_28 != 0ull;
      if (TK_RARELY(!v30)) { tk::report(launch, 7); tk::wgmma_wait<0>(); tk::await_boxes<0>(); return; }
      const u32 v92 = u32(depth_28);
      const u64 row_34 = (top_17 + u64(tk::rem(v90, v92))) * 128ull;
      if (TK_RARELY(!v30)) { tk::report(launch, 8); tk::wgmma_wait<0>(); tk::await_boxes<0>(); return; }
      const u64 col_39 = u64(tk::div(v90, v92)) * 128ull;
#line 23 "examples/src/kernels/matmul.rs"
      f32 acc_45[128];
      TK_UNROLL for (i32 i = 0; i < 128; i++) acc_45[i] = 0.0f;
      i32 last_slot_115;
      last_slot_115 = -1;
      i32 last_slot_116;
      last_slot_116 = -1;
      TK_ROLLED for (u64 k_44 = 0ull; k_44 < a_a0.dim[1]; k_44 += 64ull) {
#line 24
        const i32 slot_111 = ring0.receive();
        const i32 slot_113 = ring1.receive();
        f32 acc_97[128];
        TK_UNROLL for (i32 i = 0; i < 2; i++) TK_UNROLL for (i32 j = 0; j < 64; j++) acc_97[j + i * 64] = acc_45[(j & 1) + ((j & 60) >> 1) + (j & 2) * 16 + i * 64];
        {
          const u64 b = tk::describe<128, 8192>(slot_113 * 16384 + 49152 + 0);
          const u64 a = tk::describe<128, 16>(slot_111 * 16384 + 0);
          tk::wgmma_fence();
          TK_UNROLL for (i32 k = 0; k < 4; k++) TK_UNROLL for (i32 m = 0; m < 2; m++) tk::Wgmma<128>::shared<bf16, false, true>(acc_97 + m * 64, tk::displace(a, k * 32 + m * 8192), tk::displace(b, k * 2048), true);
          tk::wgmma_commit();
        }
        tk::wgmma_wait<1>();
        ring0.release(last_slot_115);
        ring1.release(last_slot_116);
        TK_UNROLL for (i32 i = 0; i < 128; i++) acc_45[i] = acc_97[(i & 65) + ((i & 32) >> 4) + (i & 30) * 2];
        last_slot_115 = slot_111;
        last_slot_116 = slot_113;
      }
#line 23
      tk::wgmma_wait<0>();
      TK_UNROLL for (i32 i = 0; i < 128; i++) tk::pin(acc_45[i]);
      ring0.release(last_slot_115);
      ring1.release(last_slot_116);
#line 26
      tk::Packed<bf16, 128> v77;
      TK_UNROLL for (i32 i = 0; i < 64; i++) v77.words[i] = tk::narrow_pair<bf16>(acc_45[i * 2], acc_45[i * 2 + 1]);
      TK_UNROLL for (i32 piece = 0; piece < 4; piece++) {
        const i32 staging = 98304 + ((piece & 1) + warp * 2) * 2048;
        tk::await_boxes<1>();
        TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(staging + (((tid & 31) * 4 ^ (i & 7) * 16 ^ (tid & 28) * 32) + ((i & 8) * 128)), v77.get<2>((i & 7) * 2 + (piece & 1) * 16 + (i & 8) * 4 + (piece & 2) * 32));
        tk::store_box<16, 64, 0>(out_a2_map2, mapped >> 2 & 1, out_a2, staging, {row_34 + (warp * 16 + (piece & 2) * 32), col_39 + ((piece & 1) * 64)});
      }
    }
    tk::wgmma_wait<0>(); tk::await_boxes<0>();
  }
}
