// `wgmma` for the pieces of a dot whose N is odd: two or three powers of two, from 16 up.

namespace tk {

// The accumulators of the pieces as one array, for the length of a statement. No register moves.
template <class T, int FIRST, int SECOND, int THIRD = 0> struct SideBySide {
  T *first, *second, *third, sums[FIRST + SECOND + THIRD];

  TK_FN SideBySide(T* first, T* second, T* third = nullptr) : first(first), second(second), third(third) {
    TK_UNROLL for (int i = 0; i < FIRST + SECOND + THIRD; i++) sums[i] = home(i);
  }
  TK_FN ~SideBySide() {
    TK_UNROLL for (int i = 0; i < FIRST + SECOND + THIRD; i++) home(i) = sums[i];
  }

  TK_FN T* all() { return sums; }
  TK_FN T& home(int i) { return i < FIRST ? first[i] : i < FIRST + SECOND ? second[i - FIRST] : third[i - FIRST - SECOND]; }
};

#define TK_D24(c, i) TK_D16(c, i), TK_D8(c, i + 16)
#define TK_D40(c, i) TK_D32(c, i), TK_D8(c, i + 32)
#define TK_D48(c, i) TK_D32(c, i), TK_D16(c, i + 32)
#define TK_D56(c, i) TK_D32(c, i), TK_D16(c, i + 32), TK_D8(c, i + 48)
#define TK_D72(c, i) TK_D64(c, i), TK_D8(c, i + 64)
#define TK_D80(c, i) TK_D64(c, i), TK_D16(c, i + 64)
#define TK_D88(c, i) TK_D64(c, i), TK_D16(c, i + 64), TK_D8(c, i + 80)
#define TK_D96(c, i) TK_D64(c, i), TK_D32(c, i + 64)
#define TK_D104(c, i) TK_D64(c, i), TK_D32(c, i + 64), TK_D8(c, i + 96)
#define TK_D112(c, i) TK_D64(c, i), TK_D32(c, i + 64), TK_D16(c, i + 96)

#define TK_R24 TK_R8 ",%8,%9" TK_TEN(1) ",%20,%21,%22,%23"
#define TK_R40 TK_R30 TK_TEN(3)
#define TK_R48 TK_R30 TK_TEN(3) ",%40,%41,%42,%43,%44,%45,%46,%47"
#define TK_R56 TK_R30 TK_TEN(3) TK_TEN(4) ",%50,%51,%52,%53,%54,%55"
#define TK_R72 TK_R60 TK_TEN(6) ",%70,%71"
#define TK_R80 TK_R60 TK_TEN(6) TK_TEN(7)
#define TK_R88 TK_R60 TK_TEN(6) TK_TEN(7) ",%80,%81,%82,%83,%84,%85,%86,%87"
#define TK_R96 TK_R60 TK_TEN(6) TK_TEN(7) TK_TEN(8) ",%90,%91,%92,%93,%94,%95"
#define TK_R104 TK_R60 TK_TEN(6) TK_TEN(7) TK_TEN(8) TK_TEN(9) ",%100,%101,%102,%103"
#define TK_R112 TK_R60 TK_TEN(6) TK_TEN(7) TK_TEN(8) TK_TEN(9) TK_TEN(10) ",%110,%111"

#define TK_WGMMA_48 TK_WGMMA_WIDTH(48, 24, 24, 25, 26, 27, 28, 29, 30)
#define TK_WGMMA_80 TK_WGMMA_WIDTH(80, 40, 40, 41, 42, 43, 44, 45, 46)
#define TK_WGMMA_96 TK_WGMMA_WIDTH(96, 48, 48, 49, 50, 51, 52, 53, 54)
#define TK_WGMMA_112 TK_WGMMA_WIDTH(112, 56, 56, 57, 58, 59, 60, 61, 62)
#define TK_WGMMA_144 TK_WGMMA_WIDTH(144, 72, 72, 73, 74, 75, 76, 77, 78)
#define TK_WGMMA_160 TK_WGMMA_WIDTH(160, 80, 80, 81, 82, 83, 84, 85, 86)
#define TK_WGMMA_176 TK_WGMMA_WIDTH(176, 88, 88, 89, 90, 91, 92, 93, 94)
#define TK_WGMMA_192 TK_WGMMA_WIDTH(192, 96, 96, 97, 98, 99, 100, 101, 102)
#define TK_WGMMA_208 TK_WGMMA_WIDTH(208, 104, 104, 105, 106, 107, 108, 109, 110)
#define TK_WGMMA_224 TK_WGMMA_WIDTH(224, 112, 112, 113, 114, 115, 116, 117, 118)

}  // namespace tk
