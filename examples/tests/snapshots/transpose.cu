// T = f32, ROWS = 64, COLS = 64, warps = 4
extern "C" __global__ void __launch_bounds__(128) transpose_kernel(
    const tk::Launch launch,
    const tk::Tensor<const f32, 2> x_a0,
    const tk::Tensor<f32, 2> out_a1) {
  const i32 tid = tk::thread_id() & 127;
  tk::follow_earlier_launch();
#line 17 "ops/src/kernels/transpose.rs"
  const u64 row_6 = u64(tk::block_id<0>()) * 64ull;
  const u64 col_9 = u64(tk::block_id<1>() + launch.first[0]) * 64ull;
#line 18
  const i64 v38 = i64(row_6);
  const i32 room_44 = i32(tk::min(tk::max(i64(x_a0.dim[0]) - v38, 0ll), 64ll));
  const i64 v51 = i64(col_9);
  const i32 room_55 = i32(tk::min(tk::max(i64(x_a0.dim[1]) - v51, 0ll), 64ll));
  const u64 v60 = (row_6 * x_a0.stride[0]) + col_9;
  tk::Packed<f32, 32> v24;
  {
    auto* const base = tk::advance(x_a0.data, v60);
    TK_UNROLL for (i32 i = 0; i < 8; i++) v24.set(i * 4, tk::load(tk::advance(tk::advance(base, (u64((tid & 112) >> 4) * x_a0.stride[0]) + u64((tid & 15) * 4)), (u64(i * 8) * x_a0.stride[0]) + u64(0)), ((i * 8) < room_44 - ((tid & 112) >> 4)) && (((tid & 15) * 4) < room_55), tk::repeat<4>(0.0f)));
  }
  const i32 room_68 = i32(tk::min(tk::max(i64(out_a1.dim[0]) - v51, 0ll), 64ll));
  const i32 room_77 = i32(tk::min(tk::max(i64(out_a1.dim[1]) - v38, 0ll), 64ll));
  const u64 v82 = (col_9 * out_a1.stride[0]) + row_6;
  tk::Packed<f32, 32> v85;
  {
    TK_UNROLL for (i32 i = 0; i < 32; i++) tk::write_shared(((i & 1) * 64 ^ (tid & 31) * 4 ^ (tid & 96) * 16 ^ ((tid & 64) >> 4) ^ (i & 28) * 2) + ((i & 3) * 128 + (i & 28) * 512), tk::repeat<1>(v24[i]));
    tk::barrier();
    TK_UNROLL for (i32 i = 0; i < 32; i++) v85.set(i, tk::read_shared<f32, 1>(((tid & 31) * 4 ^ (tid & 48) * 8 ^ ((tid & 64) >> 4) ^ (i & 15) * 8 ^ (tid & 15) * 1024) + ((i & 16) * 32)));
  }
  {
    auto* const base = tk::advance(out_a1.data, v82);
    TK_UNROLL for (i32 i = 0; i < 8; i++) tk::store(tk::advance(tk::advance(base, (u64((tid & 112) >> 4) * out_a1.stride[0]) + u64((tid & 15) * 4)), (u64(i * 8) * out_a1.stride[0]) + u64(0)), ((i * 8) < room_68 - ((tid & 112) >> 4)) && (((tid & 15) * 4) < room_77), tk::pack<4>([&](i32 j) { return v85[i + j * 8]; }));
  }
}
