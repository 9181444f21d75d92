// The element types under their Rust names, and the kernel parameters.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct f8e4m3 { u8 bits; };
struct f8e5m2 { u8 bits; };

#define TK_FN __device__ __forceinline__
#define TK_MOSTLY(condition) __builtin_expect(!!(condition), 1)
#define TK_RARELY(condition) __builtin_expect(!!(condition), 0)

namespace tk {

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

struct Launch {
  u64* report;
  u64* alarm;
  u64* stop;
  u64 number;
  u64* queue;
  u32 kernel;
  u32 programs[3];
  u32 first[2];
  u32 ping_pongs;
  u32 prefetches;
};

template <class T> struct Slice {
  T* data;
  u64 dim[1];
};

template <class T, int RANK> struct Tensor {
  T* data;
  u64 dim[RANK];
  u64 stride[RANK];
};

enum Eviction { evict_normal, evict_first, evict_last };

}  // namespace tk
