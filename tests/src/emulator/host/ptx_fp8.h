// The host's version of ptx_fp8.cuh.

#if __CUDA_ARCH__ >= 890
#define TK_NATIVE_FP8

namespace tk {

template <class T> constexpr machine::Format FP8_FORMAT = same<T, f8e4m3> ? machine::E4M3 : machine::E5M2;

template <class T> f32 widen_fp8(T x) { return machine::widen(x.bits, FP8_FORMAT<T>); }
template <class T> T narrow_fp8(f32 x) { return {(u8)machine::narrow(x, FP8_FORMAT<T>, true)}; }

}  // namespace tk
#endif
