// Vectors of eight lanes, in the compiler's portable form. The few steps that name an instruction have one too.
#pragma once

#include <cstdint>
#include <cstring>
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

constexpr long ceil_div(long count, long size) { return (count + size - 1) / size; }

// Left to itself, the compiler fuses some copies of a sum and not others, and they round differently.
static INLINE Floats multiply_add(Floats one, Floats other, Floats sum) {
#ifdef __FMA__
    return _mm256_fmadd_ps(one, other, sum);
#else
    return one * other + sum;
#endif
}

// In each half, four vectors of four lanes trade rows for columns.
static INLINE void transpose_halves(Ints v[4]) {
    constexpr Ints LOW = {0, 8, 1, 9, 4, 12, 5, 13}, LOW_PAIRS = {0, 1, 8, 9, 4, 5, 12, 13};
    Ints a = __builtin_shuffle(v[0], v[1], LOW), b = __builtin_shuffle(v[0], v[1], LOW + 2);
    Ints c = __builtin_shuffle(v[2], v[3], LOW), d = __builtin_shuffle(v[2], v[3], LOW + 2);
    v[0] = __builtin_shuffle(a, c, LOW_PAIRS), v[1] = __builtin_shuffle(a, c, LOW_PAIRS + 2);
    v[2] = __builtin_shuffle(b, d, LOW_PAIRS), v[3] = __builtin_shuffle(b, d, LOW_PAIRS + 2);
}

// The first four columns of eight rows of 32-bit values, with a row in each lane.
static INLINE void load_columns(const void* first, long stride, Ints columns[4]) {
    UNROLLED(row, 4) {
        const int32_t *low = (const int32_t*)first + row * stride, *high = low + 4 * stride;
#ifdef __AVX2__
        columns[row] = (Ints)_mm256_loadu2_m128i((const __m128i*)high, (const __m128i*)low);
#else
        memcpy(&columns[row], low, 16);
        memcpy((char*)&columns[row] + 16, high, 16);
#endif
    }
    transpose_halves(columns);
}

// Each lane sums the products of its four bytes, which are below 16, with four signed bytes that all lanes share.
// Up to eight such steps fit in 16 bits. Every form gives exactly the same sums.
struct ByteDots {
#if defined(__AVXVNNI__) || defined(__AVX512VNNI__) && defined(__AVX512VL__)
    __m256i sums = {};
    INLINE void add(Ints own, int32_t shared) { sums = _mm256_dpbusd_epi32(sums, (__m256i)own, _mm256_set1_epi32(shared)); }
    INLINE Ints total() const { return (Ints)sums; }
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
