// Vectors, in the compiler's portable form. The few steps that name an instruction have one too.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>
#ifdef __AVX__
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(index, count) PRAGMA(GCC unroll 16) for (int index = 0; index < (count); index++)
#define EACH(index, count) PRAGMA(omp simd simdlen(8)) for (long index = 0; index < (count); index++)
#define REDUCE(how, index, count) PRAGMA(omp simd simdlen(8) reduction(how)) for (long index = 0; index < (count); index++)

constexpr int LANES = 8;
typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(32), aligned(4), may_alias));
typedef int16_t Shorts __attribute__((vector_size(32)));

// Products with packed weights use the widest vectors that can multiply bytes.
#ifdef __AVX512VNNI__
constexpr int WIDE = 16;
#else
constexpr int WIDE = LANES;
#endif
typedef float WideFloats __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));
typedef int32_t WideInts __attribute__((vector_size(4 * WIDE), aligned(4), may_alias));

constexpr long ceil_div(long count, long size) { return (count + size - 1) / size; }

// Into the second cache, which can have more requests under way than the first.
static INLINE void prefetch(const void* place) { __builtin_prefetch(place, 0, 2); }

// Left to itself, the compiler fuses some copies of a sum and not others, and they round differently.
static INLINE Floats multiply_add(Floats one, Floats other, Floats sum) {
#ifdef __FMA__
    return _mm256_fmadd_ps(one, other, sum);
#else
    return one * other + sum;
#endif
}

#ifdef __AVX512VNNI__
static INLINE WideFloats multiply_add(WideFloats one, WideFloats other, WideFloats sum) { return _mm512_fmadd_ps(one, other, sum); }
#endif

// Four vectors trade rows for columns, within each run of four lanes.
template <class Vector>
static INLINE void transpose_fours(Vector* v) {
    constexpr int COUNT = sizeof(Vector) / 4;
    [v]<int... LANE>(std::integer_sequence<int, LANE...>) __attribute__((always_inline)) {
        constexpr Vector LOW = {LANE / 4 * 4 + LANE % 4 / 2 + LANE % 2 * COUNT...};
        constexpr Vector LOW_PAIRS = {LANE / 4 * 4 + LANE % 2 + LANE % 4 / 2 * COUNT...};
        Vector a = __builtin_shuffle(v[0], v[1], LOW), b = __builtin_shuffle(v[0], v[1], LOW + 2);
        Vector c = __builtin_shuffle(v[2], v[3], LOW), d = __builtin_shuffle(v[2], v[3], LOW + 2);
        v[0] = __builtin_shuffle(a, c, LOW_PAIRS), v[1] = __builtin_shuffle(a, c, LOW_PAIRS + 2);
        v[2] = __builtin_shuffle(b, d, LOW_PAIRS), v[3] = __builtin_shuffle(b, d, LOW_PAIRS + 2);
    }(std::make_integer_sequence<int, COUNT>());
}

// The first four columns of some rows of 32-bit values, with a row in each lane.
static INLINE void load_columns(const void* first, long stride, WideInts columns[4]) {
    UNROLLED(row, 4) {
        auto part = [&](int place) { return (const int32_t*)first + (row + 4 * place) * stride; };
#ifdef __AVX512VNNI__
        __m512i parts = _mm512_castsi128_si512(_mm_loadu_epi32(part(0)));
        UNROLLED(i, 3) parts = _mm512_mask_broadcast_i32x4(parts, 0xF0 << 4 * i, _mm_loadu_epi32(part(i + 1)));
        columns[row] = (WideInts)parts;
#elif defined(__AVX2__)
        columns[row] = (WideInts)_mm256_loadu2_m128i((const __m128i*)part(1), (const __m128i*)part(0));
#else
        UNROLLED(i, 2) memcpy((char*)&columns[row] + 16 * i, part(i), 16);
#endif
    }
    transpose_fours(columns);
}

// Each lane sums the products of its four bytes, which are below 16, with four signed bytes that all lanes share.
// Up to eight such steps fit in 16 bits. Every form gives exactly the same sums.
struct ByteDots {
#ifdef __AVX512VNNI__
    __m512i sums = {};
    INLINE void add(WideInts own, int32_t shared) { sums = _mm512_dpbusd_epi32(sums, (__m512i)own, _mm512_set1_epi32(shared)); }
    INLINE WideInts total() const { return (WideInts)sums; }
#elif defined(__AVX2__)
    Shorts pairs = {};
    INLINE void add(Ints own, int32_t shared) {
        Shorts sum = pairs + (Shorts)_mm256_maddubs_epi16((__m256i)own, _mm256_set1_epi32(shared));
        asm("" : "+x"(sum));  // or the compiler puts off the additions, and runs out of registers
        pairs = sum;
    }
    INLINE Ints total() const { return (Ints)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1)); }
#else
    Shorts pairs = {};
    INLINE void add(Ints own, int32_t shared) {
        Shorts left = (Shorts)own, right = (Shorts)(Ints{} + shared);
        pairs += (left & 255) * (right << 8 >> 8) + (left >> 8) * (right >> 8);
    }
    INLINE Ints total() const { return ((Ints)pairs << 16 >> 16) + ((Ints)pairs >> 16); }
#endif
};
