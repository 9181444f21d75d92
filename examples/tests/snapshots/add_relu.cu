// T = f32, BLOCK = 1024, warps = 8
extern "C" __global__ void __launch_bounds__(256) add_relu_kernel(
    const tk::Launch launch,
    const tk::Slice<const f32> x_a0,
    const tk::Slice<const f32> y_a1,
    const tk::Slice<f32> out_a2) {
  const i32 tid = tk::thread_id() & 255;
  tk::follow_earlier_launch();
#line 14 "ops/src/kernels/add_relu.rs"
  const u64 start_5 = u64(tk::block_id<0>()) * 1024ull;
#line 15
  const i64 v30 = i64(start_5);
  const i32 room_36 = i32(tk::min(tk::max(i64(x_a0.dim[0]) - v30, 0ll), 1024ll));
  tk::Packed<f32, 4> v11;
  {
    auto* const base = tk::advance(x_a0.data, start_5);
    if (TK_MOSTLY(room_36 % 4 == 0)) {
      v11.set(0, tk::load(tk::advance(base, u64(tid * 4)), (tid * 4) < room_36, tk::repeat<4>(0.0f)));
    } else {
      v11 = {};
      TK_ROLLED for (i32 j = 0; j < 4; j++) {
        v11.push<4>(0, tk::load(tk::advance(tk::advance(base, u64(tid * 4)), j), j < room_36 - (tid * 4), tk::repeat<1>(0.0f)));
      }
    }
  }
  const i32 room_44 = i32(tk::min(tk::max(i64(y_a1.dim[0]) - v30, 0ll), 1024ll));
  tk::Packed<f32, 4> v17;
  {
    auto* const base = tk::advance(y_a1.data, start_5);
    if (TK_MOSTLY(room_44 % 4 == 0)) {
      v17.set(0, tk::load(tk::advance(base, u64(tid * 4)), (tid * 4) < room_44, tk::repeat<4>(0.0f)));
    } else {
      v17 = {};
      TK_ROLLED for (i32 j = 0; j < 4; j++) {
        v17.push<4>(0, tk::load(tk::advance(tk::advance(base, u64(tid * 4)), j), j < room_44 - (tid * 4), tk::repeat<1>(0.0f)));
      }
    }
  }
  f32 sum_18[4];
  TK_UNROLL for (i32 i = 0; i < 4; i++) sum_18[i] = v11[i] + v17[i];
#line 16
  f32 v23[4];
  TK_UNROLL for (i32 i = 0; i < 4; i++) v23[i] = tk::maximum(sum_18[i], 0.0f);
  const i32 room_50 = i32(tk::min(tk::max(i64(out_a2.dim[0]) - v30, 0ll), 1024ll));
  {
    auto* const base = tk::advance(out_a2.data, start_5);
    if (TK_MOSTLY(room_50 % 4 == 0)) {
      tk::store(tk::advance(base, u64(tid * 4)), (tid * 4) < room_50, tk::pack<4>([&](i32 j) { return v23[j]; }));
    } else {
      tk::Packed<f32, 4> left;
      left.set(0, tk::pack<4>([&](i32 j) { return v23[j]; }));
      TK_ROLLED for (i32 j = 0; j < 4; j++) {
        tk::store(tk::advance(tk::advance(base, u64(tid * 4)), j), j < room_50 - (tid * 4), left.pop<4>(0));
      }
    }
  }
}
