// T = bf16, BLOCK = 4096, warps = 8
extern "C" __global__ void __launch_bounds__(256) rms_norm_kernel(
    const tk::Launch launch,
    const tk::Tensor<const bf16, 2> x_a0,
    const tk::Slice<const bf16> weight_a1,
    const tk::Tensor<bf16, 2> out_a2,
    const f32 epsilon_a3) {
  const i32 tid = tk::thread_id() & 255;
#line 17 "examples/src/kernels/rms_norm.rs"
  const bool v7 = u64(tk::block_id<0>()) < x_a0.dim[0];
#line 17
  if (!v7) { tk::report(launch, 1); return; }
#line 17
  const u64 v47 = u64(tk::block_id<0>()) * x_a0.stride[0];
#line 17
  const i32 room_53 = i32(tk::min(i64(x_a0.dim[1]), 4096ll));
#line 17
  tk::Packed<bf16, 16> v15;
  {
    auto* const base = tk::advance(x_a0.data, v47);
    if (room_53 % 8 == 0) {
      TK_UNROLL for (i32 i = 0; i < 2; i++) v15.set(i * 8, tk::load(tk::advance(tk::advance(base, u64(tid * 8)), i * 2048), (i * 2048) < room_53 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
    } else {
      TK_UNROLL for (i32 i = 0; i < 16; i++) v15.set(i, tk::load(tk::advance(tk::advance(base, u64(tid * 8)), (i & 7) + (i & 8) * 256), ((i & 7) + (i & 8) * 256) < room_53 - (tid * 8), tk::repeat<1>(tk::from_bits<bf16>(0x0))));
    }
  }
#line 17
  f32 v_16[16];
  TK_UNROLL for (i32 i = 0; i < 16; i++) v_16[i] = tk::cast<f32>(v15[i]);
#line 18
  f32 v17[16];
  TK_UNROLL for (i32 i = 0; i < 16; i++) v17[i] = v_16[i] * v_16[i];
#line 18
  f32 v21;
  {
    const auto combine = [&](f32& v18, f32 v19) {
#line 18
      const f32 v20 = v18 + v19;
      v18 = v20;
    };
    TK_UNROLL for (i32 k = 0; k < 16; k++) { if (k == 0) { v21 = v17[k]; } else combine(v21, v17[k]); }
    TK_UNROLL for (i32 lane = 1; lane < 32; lane *= 2) if (lane & 31) {
      combine(v21, tk::shuffle_xor(v21, lane));
    }
    if ((tid & 31) == 0) tk::write_shared((tid & 224) >> 3, tk::repeat<1>(v21));
    tk::barrier();
    TK_UNROLL for (i32 k = 0; k < 8; k++) { if (k == 0) { v21 = tk::read_shared<f32>(k * 4)[0]; } else combine(v21, tk::read_shared<f32>(k * 4)[0]); }
  }
#line 18
  const f32 scale_25 = tk::fast_rsqrt(tk::fast_div(v21, tk::cast<f32>(x_a0.dim[1])) + epsilon_a3);
#line 19
  const i32 room_60 = i32(tk::min(i64(weight_a1.dim[0]), 4096ll));
#line 19
  tk::Packed<bf16, 16> v32;
  {
    auto* const base = tk::advance(weight_a1.data, 0ull);
    if (room_60 % 8 == 0) {
      TK_UNROLL for (i32 i = 0; i < 2; i++) v32.set(i * 8, tk::load<tk::evict_last>(tk::advance(tk::advance(base, u64(tid * 8)), i * 2048), (i * 2048) < room_60 - (tid * 8), tk::repeat<8>(tk::from_bits<bf16>(0x0))));
    } else {
      TK_UNROLL for (i32 i = 0; i < 16; i++) v32.set(i, tk::load<tk::evict_last>(tk::advance(tk::advance(base, u64(tid * 8)), (i & 7) + (i & 8) * 256), ((i & 7) + (i & 8) * 256) < room_60 - (tid * 8), tk::repeat<1>(tk::from_bits<bf16>(0x0))));
    }
  }
#line 19
  f32 weight_33[16];
  TK_UNROLL for (i32 i = 0; i < 16; i++) weight_33[i] = tk::cast<f32>(v32[i]);
#line 20
  const bool v34 = u64(tk::block_id<0>()) < out_a2.dim[0];
#line 20
  if (!v34) { tk::report(launch, 2); return; }
#line 20
  tk::Packed<bf16, 16> v40;
  TK_UNROLL for (i32 i = 0; i < 8; i++) v40.words[i] = tk::narrow_pair<bf16>((v_16[i * 2] * scale_25) * weight_33[i * 2], (v_16[i * 2 + 1] * scale_25) * weight_33[i * 2 + 1]);
#line 20
  const u64 v64 = u64(tk::block_id<0>()) * out_a2.stride[0];
#line 20
  const i32 room_67 = i32(tk::min(i64(out_a2.dim[1]), 4096ll));
#line 20
  {
    auto* const base = tk::advance(out_a2.data, v64);
    if (room_67 % 8 == 0) {
      TK_UNROLL for (i32 i = 0; i < 2; i++) tk::store(tk::advance(tk::advance(base, u64(tid * 8)), i * 2048), (i * 2048) < room_67 - (tid * 8), v40.get<8>(i * 8));
    } else {
      TK_UNROLL for (i32 i = 0; i < 16; i++) tk::store(tk::advance(tk::advance(base, u64(tid * 8)), (i & 7) + (i & 8) * 256), ((i & 7) + (i & 8) * 256) < room_67 - (tid * 8), tk::repeat<1>(v40[i]));
    }
  }
}
