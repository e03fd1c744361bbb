/* The vector vocabulary for AVX2; scalar.h defines the words. */
#include "../base.h"

typedef __m256 vf;
typedef __m256 vmask;

#define AS_INTS _mm256_castps_si256
#define AS_FLOATS _mm256_castsi256_ps

INLINE vf v_set(float value) { return _mm256_set1_ps(value); }
INLINE vf v_load(const float *from) { return _mm256_loadu_ps(from); }
INLINE void v_store(float *to, vf a) { _mm256_storeu_ps(to, a); }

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
