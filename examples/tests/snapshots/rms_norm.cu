// T = bf16, BLOCK = 4096, warps = 4
extern "C" __global__ void __launch_bounds__(128) rms_norm_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> x_a0,
    const tk::Slice<const bf16> weight_a1,
    const tk::Tensor<bf16, 2> out_a2,
    const f32 epsilon_a3) {
  const i32 tid = tk::thread_id() & 127;
#line 21 "ops/src/kernels/rms_norm.rs"
  const bool v7 = u64(tk::block_id<0>()) < x_a0.dim[0];
  if (TK_RARELY(!v7)) { tk::report(launch, 1); return; }
  const u64 v104 = u64(tk::block_id<0>()) * x_a0.stride[0];
  const i32 room_110 = i32(tk::min(i64(x_a0.dim[1]), 4096ll));
  tk::Packed<bf16, 32> v15;
  {
    auto* const base = tk::advance(x_a0.data, v104);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v15.set(i * 8, tk::load(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_110 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 v_16[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) v_16[i] = tk::cast<f32>(v15[i]);
#line 8 "ops/src/kernels/mean_square.rs"
  f32 v17[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) v17[i] = v_16[i] * v_16[i];
  f32 v21;
  {
    const auto combine = [&](f32& v18, f32 v19) {
      const f32 v20 = v18 + v19;
      v18 = v20;
    };
    {
      f32 chain0[4];
      TK_UNROLL for (i32 k = 0; k < 8; k++) TK_UNROLL for (i32 c = 0; c < 4; c++) { if (k == 0) { chain0[c] = v17[k + c * 8]; } else combine(chain0[c], v17[k + c * 8]); }
      TK_UNROLL for (i32 c = 0; c < 4; c++) { if (c == 0) { v21 = chain0[c]; } else combine(v21, chain0[c]); }
    }
    TK_UNROLL for (i32 lane = 1; lane < 32; lane *= 2) if (lane & 31) {
      combine(v21, tk::shuffle_xor(v21, lane));
    }
    if ((tid & 31) == 0) tk::write_shared((tid & 96) >> 3, tk::repeat<1>(v21));
    tk::barrier();
    TK_UNROLL for (i32 k = 0; k < 4; k++) { if (k == 0) { v21 = tk::read_shared<f32>(k * 4)[0]; } else combine(v21, tk::read_shared<f32>(k * 4)[0]); }
  }
  const f32 v22 = tk::cast<f32>(x_a0.dim[1]);
#line 22 "ops/src/kernels/rms_norm.rs"
  const f32 square_24 = tk::div(v21, v22) + epsilon_a3;
#line 15 "ops/src/kernels/mean_square.rs"
  const f32 v26 = tk::cast<f32>(1125899906842624ull);
  const f32 GROW_29 = v26 * v26;
#line 16
  const f32 SHRINK_37 = tk::div(1.0f, v26 * tk::cast<f32>(33554432ull));
#line 17
  const bool v41 = square_24 < tk::div(1.0f, GROW_29);
  f32 unit_50;
  if (v41) {
    unit_50 = GROW_29;
  } else {
#line 19
    const bool v45 = square_24 <= 3.4028235e38f;
    f32 v49;
    if (v45) {
      v49 = 1.0f;
    } else {
      v49 = SHRINK_37;
    }
    unit_50 = v49;
  }
#line 24 "ops/src/kernels/rms_norm.rs"
  const bool v53 = unit_50 != 1.0f;
  f32 v_76[32];
  f32 square_77;
  if (v53) {
#line 25
    f32 v_55[32];
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_55[i] = v_16[i] * unit_50;
#line 8 "ops/src/kernels/mean_square.rs"
    f32 v56[32];
    TK_UNROLL for (i32 i = 0; i < 32; i++) v56[i] = v_55[i] * v_55[i];
    f32 v60;
    {
      const auto combine = [&](f32& v57, f32 v58) {
        const f32 v59 = v57 + v58;
        v57 = v59;
      };
      {
        f32 chain0[4];
        TK_UNROLL for (i32 k = 0; k < 8; k++) TK_UNROLL for (i32 c = 0; c < 4; c++) { if (k == 0) { chain0[c] = v56[k + c * 8]; } else chain0[c] = ::fma(v_55[k + c * 8], v_55[k + c * 8], chain0[c]); }
        TK_UNROLL for (i32 c = 0; c < 4; c++) { if (c == 0) { v60 = chain0[c]; } else combine(v60, chain0[c]); }
      }
      TK_UNROLL for (i32 lane = 1; lane < 32; lane *= 2) if (lane & 31) {
        combine(v60, tk::shuffle_xor(v60, lane));
      }
      if ((tid & 31) == 0) tk::write_shared(((tid & 96) >> 3) + 16, tk::repeat<1>(v60));
      tk::barrier();
      TK_UNROLL for (i32 k = 0; k < 4; k++) { if (k == 0) { v60 = tk::read_shared<f32>((k * 4) + 16)[0]; } else combine(v60, tk::read_shared<f32>((k * 4) + 16)[0]); }
    }
#line 29
    const bool v65 = epsilon_a3 > 0.0f;
    f32 v74;
    if (v65) {
      const f32 v71 = tk::max((epsilon_a3 * unit_50) * unit_50, 1.1754944e-38f);
      v74 = v71;
    } else {
      v74 = 0.0f;
    }
#line 26 "ops/src/kernels/rms_norm.rs"
    const f32 square_75 = tk::fast_div(v60, v22) + v74;
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_76[i] = v_55[i];
    square_77 = square_75;
  } else {
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_76[i] = v_16[i];
    square_77 = square_24;
  }
#line 30
  const bool v87 = u64(tk::block_id<0>()) < out_a2.dim[0];
  if (TK_RARELY(!v87)) { tk::report(launch, 2); return; }
#line 28
  const f32 scale_78 = ::rsqrt(square_77);
#line 29
  const i32 room_117 = i32(tk::min(i64(weight_a1.dim[0]), 4096ll));
  tk::Packed<bf16, 32> v85;
  {
    auto* const base = tk::advance(weight_a1.data, 0ull);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v85.set(i * 8, tk::load<tk::evict_last>(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_117 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 weight_86[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) weight_86[i] = tk::cast<f32>(v85[i]);
#line 30
  tk::Packed<bf16, 32> v93;
  TK_UNROLL for (i32 i = 0; i < 16; i++) v93.words[i] = tk::narrow_pair<bf16>((v_76[i * 2] * scale_78) * weight_86[i * 2], (v_76[i * 2 + 1] * scale_78) * weight_86[i * 2 + 1]);
  const u64 v121 = u64(tk::block_id<0>()) * out_a2.stride[0];
  const i32 room_124 = i32(tk::min(i64(out_a2.dim[1]), 4096ll));
  {
    auto* const base = tk::advance(out_a2.data, v121);
    TK_UNROLL for (i32 i = 0; i < 4; i++) tk::store(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_124 - (tid * 8), v93.get<8>(i * 8));
  }
}
