// Vectors of AVX-512 or else of AVX2, for intrinsics.cpp. GCC's operators broadcast scalars, and fuse products into sums.
#include <immintrin.h>

#ifdef __AVX512F__
constexpr int WIDTH = 16, REGISTERS = 32;
#else
constexpr int WIDTH = 8, REGISTERS = 16;
#endif

using Floats = float __attribute__((vector_size(4 * WIDTH)));
using Words = unsigned __attribute__((vector_size(4 * WIDTH)));

// The address must be aligned to a vector.
inline Floats &at(float *address) { return *reinterpret_cast<Floats *>(address); }
inline Words &at(unsigned *address) { return *reinterpret_cast<Words *>(address); }

template <class Value> Floats by_lane(Value value) {
    Floats vector;
    for (int lane = 0; lane < WIDTH; lane++) vector[lane] = value(lane);
    return vector;
}

#ifdef __AVX512F__
using Mask = __mmask16;
constexpr Mask ALL_LANES = 0xffff;
inline bool any(Mask mask) { return mask; }
inline Mask where_less(Mask mask, Floats a, Floats b) { return _mm512_mask_cmplt_ps_mask(mask, a, b); }
inline Words one_more(Mask mask, Words a) { return (Words)_mm512_mask_mov_epi32((__m512i)a, mask, (__m512i)(a + 1)); }
inline Floats rough_inverse_root(Floats a) { return _mm512_rsqrt14_ps(a); }
template <int BITS> Words rotated(Words a) { return (Words)_mm512_rol_epi32((__m512i)a, BITS); }
#else
using Mask = Words;
constexpr Mask ALL_LANES = ~Words{};
inline bool any(Mask mask) { return _mm256_movemask_ps((Floats)mask); }
inline Mask where_less(Mask mask, Floats a, Floats b) { return mask & (Mask)(a < b); }
inline Words one_more(Mask mask, Words a) { return a - mask; }
inline Floats rough_inverse_root(Floats a) { return _mm256_rsqrt_ps(a); }
template <int BITS> Words rotated(Words a) { return a << BITS | a >> (32 - BITS); }
#endif
