// T = bf16, BM = 128, BN = 128, BK = 64, warps = 4, stages = 3
extern "C" __global__ void __launch_bounds__(128) matmul_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> a_a0,
    const tk::Tensor<const bf16, 2> b_a1,
    const tk::Tensor<bf16, 2> out_a2) {
  const i32 tid = tk::thread_id() & 127;
#line 10 "examples/src/kernels/tile_order.rs"
  const u64 band_tiles_11 = tk::div_ceil(out_a2.dim[1], 128ull) * 16ull;
#line 11
  const bool v14 = band_tiles_11 != 0ull;
#line 11
  if (!v14) { tk::report(launch, 1); return tk::copy_wait<0>(); }
#line 11
  const u64 top_17 = tk::div(u64(tk::block_id<0>()), band_tiles_11) * 16ull;
#line 11
  if (!v14) { tk::report(launch, 2); return tk::copy_wait<0>(); }
#line 11
  const u64 within_21 = tk::rem(u64(tk::block_id<0>()), band_tiles_11);
#line 12
  const u64 depth_28 = tk::min(tk::div_ceil(out_a2.dim[0], 128ull) - top_17, 16ull);
#line 13
  const bool v30 = depth_28 != 0ull;
#line 13
  if (!v30) { tk::report(launch, 3); return tk::copy_wait<0>(); }
#line 13
  const u64 row_34 = (top_17 + tk::rem(within_21, depth_28)) * 128ull;
#line 13
  if (!v30) { tk::report(launch, 4); return tk::copy_wait<0>(); }
#line 13
  const u64 col_39 = tk::div(within_21, depth_28) * 128ull;
#line 24 "examples/src/kernels/matmul.rs"
  const i32 room_100 = i32(tk::min(tk::max(i64(a_a0.dim[0]) - i64(row_34), 0ll), 128ll));
#line 24
  const u64 v103 = row_34 * a_a0.stride[0];
#line 24
  const i64 v106 = i64(a_a0.dim[1]);
#line 24
  const i64 v122 = i64(b_a1.dim[0]);
#line 24
  const i32 room_137 = i32(tk::min(tk::max(i64(b_a1.dim[1]) - i64(col_39), 0ll), 128ll));
#line 24
  const u64 v141 = col_39;
#line 23
  const u64 v188 = tk::saturating_sub(a_a0.dim[1], 0ull);
#line 23
  TK_ROLLED for (u64 v185 = 0ull; v185 < 2ull; v185 += 1ull) {
#line 23
    const i32 v186 = i32(v185);
#line 23
    const u64 v187 = v185 * 64ull;
#line 23
    const bool v189 = v187 < v188;
#line 23
    const u64 v190 = 0ull + v187;
#line 24
    const u64 v192 = v103 + v190;
#line 24
    const i64 v193 = i64(v190);
#line 24
    const i32 room_197 = i32(tk::min(tk::max(v106 - v193, 0ll), 64ll));
#line 24
    {
      auto* const base = tk::advance(a_a0.data, v192);
      TK_UNROLL for (i32 i = 0; i < 8; i++) tk::copy_async<tk::evict_normal>(v186 * 16384 + ((tid * 16 ^ (tid & 56) * 2) + (i * 2048)), tk::advance(base, (u64(((tid & 120) >> 3) + i * 16) * a_a0.stride[0]) + u64((tid & 7) * 8)), ((((i * 16) < room_100 - ((tid & 120) >> 3)) && (((tid & 7) * 8) < room_197)) && v189) ? tk::min(i32(room_197 - ((tid & 7) * 8)), 8) * 2 : 0);
    }
#line 24
    const u64 v202 = (v190 * b_a1.stride[0]) + v141;
#line 24
    const i32 room_206 = i32(tk::min(tk::max(v122 - v193, 0ll), 64ll));
#line 24
    {
      auto* const base = tk::advance(b_a1.data, v202);
      TK_UNROLL for (i32 i = 0; i < 8; i++) tk::copy_async<tk::evict_normal>(v186 * 16384 + 49152 + (((tid & 7) * 16 ^ (tid & 8) * 1024 ^ (tid & 112) ^ (tid & 112) * 8) + (i * 1024)), tk::advance(base, (u64(((tid & 112) >> 4) + i * 8) * b_a1.stride[0]) + u64((tid & 15) * 8)), ((((i * 8) < room_206 - ((tid & 112) >> 4)) && (((tid & 15) * 8) < room_137)) && v189) ? tk::min(i32(room_137 - ((tid & 15) * 8)), 8) * 2 : 0);
    }
#line 23
    tk::copy_commit();
  }
#line 23
  const u64 v215 = 2ull * 64ull;
#line 23
  f32 acc_45[128];
  TK_UNROLL for (i32 i = 0; i < 128; i++) acc_45[i] = 0.0f;
  i32 slot_210;
  slot_210 = 0;
  i32 free_slot_211;
  free_slot_211 = 2;
  TK_ROLLED for (u64 k_44 = 0ull; k_44 < a_a0.dim[1]; k_44 += 64ull) {
#line 23
    tk::copy_wait<1>();
#line 23
    tk::barrier();
#line 23
    const i32 v214 = tk::select(slot_210 == 2, 0, tk::wrapping_add(slot_210, 1));
#line 23
    const bool v217 = v215 < tk::saturating_sub(a_a0.dim[1], k_44);
#line 23
    const u64 v218 = k_44 + v215;
#line 24
    const u64 v220 = v103 + v218;
#line 24
    const i64 v221 = i64(v218);
#line 24
    const i32 room_225 = i32(tk::min(tk::max(v106 - v221, 0ll), 64ll));
#line 24
    {
      auto* const base = tk::advance(a_a0.data, v220);
      TK_UNROLL for (i32 i = 0; i < 8; i++) tk::copy_async<tk::evict_normal>(free_slot_211 * 16384 + ((tid * 16 ^ (tid & 56) * 2) + (i * 2048)), tk::advance(base, (u64(((tid & 120) >> 3) + i * 16) * a_a0.stride[0]) + u64((tid & 7) * 8)), ((((i * 16) < room_100 - ((tid & 120) >> 3)) && (((tid & 7) * 8) < room_225)) && v217) ? tk::min(i32(room_225 - ((tid & 7) * 8)), 8) * 2 : 0);
    }
#line 24
    const u64 v230 = (v218 * b_a1.stride[0]) + v141;
#line 24
    const i32 room_234 = i32(tk::min(tk::max(v122 - v221, 0ll), 64ll));
#line 24
    {
      auto* const base = tk::advance(b_a1.data, v230);
      TK_UNROLL for (i32 i = 0; i < 8; i++) tk::copy_async<tk::evict_normal>(free_slot_211 * 16384 + 49152 + (((tid & 7) * 16 ^ (tid & 8) * 1024 ^ (tid & 112) ^ (tid & 112) * 8) + (i * 1024)), tk::advance(base, (u64(((tid & 112) >> 4) + i * 8) * b_a1.stride[0]) + u64((tid & 15) * 8)), ((((i * 8) < room_234 - ((tid & 112) >> 4)) && (((tid & 15) * 8) < room_137)) && v217) ? tk::min(i32(room_137 - ((tid & 15) * 8)), 8) * 2 : 0);
    }
#line 23
    tk::copy_commit();
#line 24
    f32 acc_84[128];
    TK_UNROLL for (i32 i = 0; i < 128; i++) acc_84[i] = acc_45[(i & 97) + ((i & 28) >> 1) + (i & 2) * 8];
    TK_UNROLL for (i32 k = 0; k < 4; k++) {
      u32 a[4][4];
      TK_UNROLL for (i32 m = 0; m < 4; m++) tk::load_matrices<4, false>(a[m], slot_210 * 16384 + (((tid & 16) ^ k * 32 ^ (tid & 7) * 16 ^ (tid & 15) * 128 ^ (tid & 32) * 64) + (m * 4096)));
      TK_UNROLL for (i32 n = 0; n < 4; n++) {
        u32 b[4];
        tk::load_matrices<4, true>(b, slot_210 * 16384 + 49152 + (((tid & 16) ^ n * 32 ^ (tid & 79) * 128 ^ (tid & 7) * 16) + (k * 2048)));
        TK_UNROLL for (i32 m = 0; m < 4; m++) TK_UNROLL for (i32 p = 0; p < 2; p++) {
          auto* const c = acc_84 + p * 4 + n * 8 + m * 32;
          tk::mma<bf16>(c[0], c[1], c[2], c[3], a[m][0], a[m][1], a[m][2], a[m][3], b[2 * p], b[2 * p + 1]);
        }
      }
    }
    i32 next_free_slot_211;
    next_free_slot_211 = slot_210;
    TK_UNROLL for (i32 i = 0; i < 128; i++) acc_45[i] = acc_84[(i & 97) + ((i & 16) >> 3) + (i & 14) * 2];
    slot_210 = v214;
    free_slot_211 = next_free_slot_211;
  }
#line 23
  tk::copy_wait<0>();
#line 26
  tk::Packed<bf16, 128> v77;
  TK_UNROLL for (i32 i = 0; i < 64; i++) v77.words[i] = tk::narrow_pair<bf16>(acc_45[i * 2], acc_45[i * 2 + 1]);
#line 26
  const i32 room_156 = i32(tk::min(tk::max(i64(out_a2.dim[0]) - i64(row_34), 0ll), 128ll));
#line 26
  const i32 room_167 = i32(tk::min(tk::max(i64(out_a2.dim[1]) - i64(col_39), 0ll), 128ll));
#line 26
  const u64 v172 = (row_34 * out_a2.stride[0]) + col_39;
#line 26
  tk::barrier();
#line 26
  tk::Packed<bf16, 128> v242;
  {
    TK_UNROLL for (i32 i = 0; i < 16; i++) tk::write_shared(((tid & 71) * 16 ^ (i & 7) * 16 ^ (tid & 56) * 256) + ((i & 7) * 128 + (i & 8) * 2048), tk::pack<8>([&](i32 j) { return v77[(j & 1) + (i & 7) * 2 + (j & 6) * 8 + (i & 8) * 8]; }));
    tk::barrier();
    TK_UNROLL for (i32 i = 0; i < 16; i++) v242.set(i * 8, tk::read_shared<bf16, 8>(((i & 3) * 16 ^ (tid & 7) * 16 ^ (tid & 15) * 128 ^ (tid & 16) * 4 ^ (tid & 96) * 64) + ((i & 12) * 2048)));
  }
#line 26
  {
    auto* const base = tk::advance(out_a2.data, v172);
    bool whole = room_167 % 8 == 0;
    TK_UNROLL for (i32 i = 0; i < 16; i++) whole &= tk::is_aligned<8>(tk::advance(base, (u64(((tid & 112) >> 4) + i * 8) * out_a2.stride[0]) + u64((tid & 15) * 8)));
    if (whole) {
      TK_UNROLL for (i32 i = 0; i < 16; i++) tk::store(tk::advance(base, (u64(((tid & 112) >> 4) + i * 8) * out_a2.stride[0]) + u64((tid & 15) * 8)), ((i * 8) < room_156 - ((tid & 112) >> 4)) && (((tid & 15) * 8) < room_167), tk::pack<8>([&](i32 j) { return v242[(j & 1) + (i & 1) * 2 + (i & 4) + (j & 6) * 4 + (i & 2) * 16 + (i & 8) * 8]; }));
    } else {
      TK_UNROLL for (i32 i = 0; i < 128; i++) tk::store(tk::advance(tk::advance(base, (u64(((tid & 112) >> 4) + (i & 120)) * out_a2.stride[0]) + u64((tid & 15) * 8)), i & 7), ((i & 120) < room_156 - ((tid & 112) >> 4)) && ((i & 7) < room_167 - ((tid & 15) * 8)), tk::repeat<1>(v242[(i & 65) + ((i & 8) >> 2) + ((i & 32) >> 3) + (i & 6) * 4 + (i & 16) * 2]));
    }
  }
}
