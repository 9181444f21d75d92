// T = bf16, BLOCK = 4096, warps = 4
extern "C" __global__ void __launch_bounds__(128) rms_norm_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> x_a0,
    const tk::Slice<const bf16> weight_a1,
    const tk::Tensor<bf16, 2> out_a2,
    const f32 epsilon_a3) {
  const i32 tid = tk::thread_id() & 127;
#line 17 "examples/src/kernels/rms_norm.rs"
  const bool v7 = u64(tk::block_id<0>()) < x_a0.dim[0];
  if (TK_RARELY(!v7)) { tk::report(launch, 1); return; }
#line 20
  const bool v34 = u64(tk::block_id<0>()) < out_a2.dim[0];
  if (TK_RARELY(!v34)) { tk::report(launch, 2); return; }
#line 17
  const u64 v47 = u64(tk::block_id<0>()) * x_a0.stride[0];
  const i32 room_53 = i32(tk::min(i64(x_a0.dim[1]), 4096ll));
  tk::Packed<bf16, 32> v15;
  {
    auto* const base = tk::advance(x_a0.data, v47);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v15.set(i * 8, tk::load(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_53 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 v_16[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) v_16[i] = tk::cast<f32>(v15[i]);
#line 18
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
  const f32 scale_25 = tk::fast_rsqrt(tk::fast_div(v21, tk::cast<f32>(x_a0.dim[1])) + epsilon_a3);
#line 19
  const i32 room_60 = i32(tk::min(i64(weight_a1.dim[0]), 4096ll));
  tk::Packed<bf16, 32> v32;
  {
    auto* const base = tk::advance(weight_a1.data, 0ull);
    TK_UNROLL for (i32 i = 0; i < 4; i++) v32.set(i * 8, tk::load<tk::evict_last>(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_60 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
  }
  f32 weight_33[32];
  TK_UNROLL for (i32 i = 0; i < 32; i++) weight_33[i] = tk::cast<f32>(v32[i]);
#line 20
  tk::Packed<bf16, 32> v40;
  TK_UNROLL for (i32 i = 0; i < 16; i++) v40.words[i] = tk::narrow_pair<bf16>((v_16[i * 2] * scale_25) * weight_33[i * 2], (v_16[i * 2 + 1] * scale_25) * weight_33[i * 2 + 1]);
  const u64 v64 = u64(tk::block_id<0>()) * out_a2.stride[0];
  const i32 room_67 = i32(tk::min(i64(out_a2.dim[1]), 4096ll));
  {
    auto* const base = tk::advance(out_a2.data, v64);
    TK_UNROLL for (i32 i = 0; i < 4; i++) tk::store(tk::advance(tk::advance(base, u64(tid * 8)), i * 1024), (i * 1024) < room_67 - (tid * 8), v40.get<8>(i * 8));
  }
}
