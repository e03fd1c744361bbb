/* The vector vocabulary for AVX2; scalar.h defines the words. */
#include "../base.h"

typedef __m256 vf;
typedef __m256 vmask;

#define AS_INTS _mm256_castps_si256
#define AS_FLOATS _mm256_castsi256_ps

INLINE vf v_set(float value) { return _mm256_set1_ps(value); }
INLINE vf v_load(const float *from) { return _mm256_loadu_ps(from); }
INLINE void v_store(float *to, vf a) { _mm256_storeu_ps(to, a); }
INLINE float v_first(vf a) { return _mm256_cvtss_f32(a); }

INLINE vf v_add(vf a, vf b) { return _mm256_add_ps(a, b); }
INLINE vf v_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
INLINE vf v_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
INLINE vf v_div(vf a, vf b) { return _mm256_div_ps(a, b); }
INLINE vf v_sqrt(vf a) { return _mm256_sqrt_ps(a); }
INLINE vf v_abs(vf a) { return _mm256_andnot_ps(v_set(-0.0f), a); }
INLINE vf v_min(vf a, vf b) { return _mm256_min_ps(a, b); }
INLINE vf v_max(vf a, vf b) { return _mm256_max_ps(a, b); }

INLINE vmask v_less(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
INLINE vmask v_equal(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
INLINE vmask v_both(vmask a, vmask b) { return _mm256_and_ps(a, b); }
INLINE vmask v_either(vmask a, vmask b) { return _mm256_or_ps(a, b); }
INLINE vf v_select(vmask mask, vf a, vf b) { return _mm256_blendv_ps(b, a, mask); }
INLINE vf v_keep(vmask mask, vf a) { return _mm256_and_ps(mask, a); }
INLINE bool v_any(vmask a) { return _mm256_movemask_ps(a) != 0; }
INLINE bool v_all(vmask a) { return _mm256_movemask_ps(a) == 0xff; }

INLINE float v_sum(vf a) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_add_ps(four, _mm_movehdup_ps(four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehl_ps(two, two)));
}

INLINE vf v_exponent(vf a) { return _mm256_cvtepi32_ps(_mm256_srli_epi32(AS_INTS(a), 23)); }

INLINE vf v_floats_from_one(vf a) {
    return _mm256_cvtepi32_ps(_mm256_sub_epi32(AS_INTS(a), AS_INTS(v_set(1))));
}

INLINE vf v_mantissa(vf a) {
    return _mm256_or_ps(_mm256_and_ps(a, AS_FLOATS(_mm256_set1_epi32(0x7fffff))), v_set(1));
}

INLINE vf v_raise(vf a, vf b) {
    return AS_FLOATS(_mm256_add_epi32(AS_INTS(a), _mm256_slli_epi32(AS_INTS(b), 23)));
}

INLINE __m128 narrow_four(__m256d values, const double *origin, const double *scale) {
    __m256d shifted = _mm256_sub_pd(values, _mm256_loadu_pd(origin));
    return _mm256_cvtpd_ps(_mm256_mul_pd(shifted, _mm256_loadu_pd(scale)));
}

INLINE vf v_narrow(const double *values, const double *origin, const double *scale) {
    return _mm256_set_m128(narrow_four(_mm256_loadu_pd(values + 4), origin + 4, scale + 4),
                           narrow_four(_mm256_loadu_pd(values), origin, scale));
}

/* Plain loads: the gather instruction is slower on AMD, and on Intel since its Downfall fix. */
INLINE vf v_narrow_at(const double *values, const uint32_t *at, const double *origin,
                      const double *scale) {
    __m256d low = _mm256_setr_pd(values[at[0]], values[at[1]], values[at[2]], values[at[3]]);
    __m256d high = _mm256_setr_pd(values[at[4]], values[at[5]], values[at[6]], values[at[7]]);
    return _mm256_set_m128(narrow_four(high, origin + 4, scale + 4),
                           narrow_four(low, origin, scale));
}

INLINE float v_least(vf a) {
    __m128 four = _mm_min_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_min_ps(four, _mm_movehdup_ps(four));
    return _mm_cvtss_f32(_mm_min_ss(two, _mm_movehl_ps(two, two)));
}

INLINE vf v_pair_sums(vf a, vf b) {
    return _mm256_add_ps(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}

INLINE vf v_fold(vf a) {
    return _mm256_zextps128_ps256(
        _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)));
}

INLINE uint8_t v_bits(vmask a) { return (uint8_t)_mm256_movemask_ps(a); }

INLINE void v_store_bytes(uint8_t *to, vf a) {
    __m256i ints = _mm256_cvttps_epi32(a);
    __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(shorts, shorts));
}

INLINE __m256i four_distances(const uint8_t *rows, const uint8_t *query, bool numbers,
                              uint8_t mismatch) {
    __m256i bytes = _mm256_loadu_si256((const __m256i *)rows);
    __m256i wanted = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)query));
    if (numbers) return _mm256_sad_epu8(wanted, bytes);
    __m256i costs =
        _mm256_andnot_si256(_mm256_cmpeq_epi8(wanted, bytes), _mm256_set1_epi8((char)mismatch));
    return _mm256_sad_epu8(costs, _mm256_setzero_si256());
}

INLINE vf v_nearest(const uint8_t *rows, size_t blocks, const uint8_t *query, size_t number_chunks,
                    size_t chunks, uint8_t mismatch) {
    __m256i least_low = _mm256_set1_epi32(INT32_MAX), least_high = least_low;
    while (blocks--) {
        __m256i low = _mm256_setzero_si256(), high = low;
#define ADD_CHUNK(numbers)                                                                         \
    low = _mm256_add_epi64(low, four_distances(rows, query + 8 * chunk, numbers, mismatch)),       \
    high = _mm256_add_epi64(high, four_distances(rows + 32, query + 8 * chunk, numbers, mismatch))
#pragma GCC unroll 2
        for (size_t chunk = 0; chunk < number_chunks; chunk++, rows += 64) ADD_CHUNK(true);
        for (size_t chunk = number_chunks; chunk < chunks; chunk++, rows += 64) ADD_CHUNK(false);
#undef ADD_CHUNK
        least_low = _mm256_min_epi32(least_low, low);
        least_high = _mm256_min_epi32(least_high, high);
    }
    __m256 mixed = _mm256_shuffle_ps(AS_FLOATS(least_low), AS_FLOATS(least_high), 0x88);
    return _mm256_cvtepi32_ps(_mm256_permute4x64_epi64(AS_INTS(mixed), 0xd8));
}

/* Optional: lane i is from[at[i] + shift], an index into one or two groups. */
#define HAS_V_PICK
INLINE vf v_pick(const float *from, const uint16_t *at, int shift, int groups) {
    __m256i index = _mm256_add_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)at)),
                                     _mm256_set1_epi32(shift));
    vf low = _mm256_permutevar8x32_ps(v_load(from), index);
    if (groups == 1) return low;
    return _mm256_blendv_ps(low, _mm256_permutevar8x32_ps(v_load(from + LANES), index),
                            AS_FLOATS(_mm256_slli_epi32(index, 28)));
}
