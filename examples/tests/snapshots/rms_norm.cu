// T = bf16, BLOCK = 4096, warps = 4
extern "C" __global__ void __launch_bounds__(128) rms_norm_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> x_a0,
    const tk::Slice<const bf16> weight_a1,
    const tk::Tensor<bf16, 2> out_a2,
    const f32 epsilon_a3) {
  const i32 tid = tk::thread_id() & 127;
  tk::follow_earlier_launch();
#line 21 "ops/src/kernels/rms_norm.rs"
  const bool v7 = u64(tk::block_id<0>()) < x_a0.dim[0];
  if (TK_RARELY(!v7)) { tk::report(launch, 1); return; }
  const u64 v113 = u64(tk::block_id<0>()) * x_a0.stride[0];
  const i32 room_119 = i32(tk::min(i64(x_a0.dim[1]), 4096ll));
  tk::Packed<bf16, 32> v15;
  {
    auto* const base = tk::advance(x_a0.data, v113);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v15.set(i * 8, tk::load(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_119 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 v_16[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) v_16[i] = tk::cast<f32>(v15[i]);
#line 8 "ops/src/bodies/mean_square.rs"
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
  const f32 v23 = tk::recip(tk::cast<f32>(x_a0.dim[1]));
#line 22 "ops/src/kernels/rms_norm.rs"
  const f32 square_25 = (v21 * v23) + epsilon_a3;
#line 17 "ops/src/bodies/mean_square.rs"
  const bool v42 = square_25 < 7.888609e-31f;
  f32 unit_51;
  if (v42) {
    unit_51 = 1.2676506e30f;
  } else {
#line 19
    const bool v46 = square_25 <= 3.4028235e38f;
    f32 v50;
    if (v46) {
      v50 = 1.0f;
    } else {
      v50 = 2.646978e-23f;
    }
    unit_51 = v50;
  }
#line 24 "ops/src/kernels/rms_norm.rs"
  const bool v54 = unit_51 != 1.0f;
  f32 v_78[32];
  f32 square_79;
  if (v54) {
#line 25
    f32 v_56[32];
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_56[i] = v_16[i] * unit_51;
#line 8 "ops/src/bodies/mean_square.rs"
    f32 v57[32];
    TK_UNROLL for (i32 i = 0; i < 32; i++) v57[i] = v_56[i] * v_56[i];
    f32 v61;
    {
      const auto combine = [&](f32& v58, f32 v59) {
        const f32 v60 = v58 + v59;
        v58 = v60;
      };
      {
        f32 chain0[4];
        TK_UNROLL for (i32 k = 0; k < 8; k++) TK_UNROLL for (i32 c = 0; c < 4; c++) { if (k == 0) { chain0[c] = v57[k + c * 8]; } else chain0[c] = ::fma(v_56[k + c * 8], v_56[k + c * 8], chain0[c]); }
        TK_UNROLL for (i32 c = 0; c < 4; c++) { if (c == 0) { v61 = chain0[c]; } else combine(v61, chain0[c]); }
      }
      TK_UNROLL for (i32 lane = 1; lane < 32; lane *= 2) if (lane & 31) {
        combine(v61, tk::shuffle_xor(v61, lane));
      }
      if ((tid & 31) == 0) tk::write_shared(((tid & 96) >> 3) + 16, tk::repeat<1>(v61));
      tk::barrier();
      TK_UNROLL for (i32 k = 0; k < 4; k++) { if (k == 0) { v61 = tk::read_shared<f32>((k * 4) + 16)[0]; } else combine(v61, tk::read_shared<f32>((k * 4) + 16)[0]); }
    }
#line 29
    const bool v67 = epsilon_a3 > 0.0f;
    f32 v76;
    if (v67) {
      const f32 v73 = tk::max((epsilon_a3 * unit_51) * unit_51, 1.1754944e-38f);
      v76 = v73;
    } else {
      v76 = 0.0f;
    }
#line 26 "ops/src/kernels/rms_norm.rs"
    const f32 square_77 = ::fma(v61, v23, v76);
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_78[i] = v_56[i];
    square_79 = square_77;
  } else {
    TK_UNROLL for (i32 i = 0; i < 32; i++) v_78[i] = v_16[i];
    square_79 = square_25;
  }
#line 30
  const bool v89 = u64(tk::block_id<0>()) < out_a2.dim[0];
  if (TK_RARELY(!v89)) { tk::report(launch, 2); return; }
#line 28
  const f32 scale_80 = ::rsqrt(square_79);
#line 29
  const i32 room_127 = i32(tk::min(i64(weight_a1.dim[0]), 4096ll));
  tk::Packed<bf16, 32> v87;
  {
    auto* const base = tk::advance(weight_a1.data, 0ull);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v87.set(i * 8, tk::load<tk::evict_last>(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_127 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 weight_88[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) weight_88[i] = tk::cast<f32>(v87[i]);
#line 30
  tk::Packed<bf16, 32> v95;
  TK_UNROLL for (i32 i = 0; i < 16; i++) v95.words[i] = tk::narrow_pair<bf16>((v_78[i * 2] * scale_80) * weight_88[i * 2], (v_78[i * 2 + 1] * scale_80) * weight_88[i * 2 + 1]);
  const u64 v131 = u64(tk::block_id<0>()) * out_a2.stride[0];
  const i32 room_134 = i32(tk::min(i64(out_a2.dim[1]), 4096ll));
  {
    auto* const base = tk::advance(out_a2.data, v131);
    TK_UNROLL for (i32 i = 0; i < 4; i++) tk::store(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_134 - (tid * 8), v95.get<8>(i * 8));
  }
}
