/* The vector vocabulary in plain C. This file defines what each word means: avx2.h and neon.h
 * must give the same bits, so sums have one order and nothing is fused or estimated. */
#include "../base.h"

typedef struct {
    float lane[LANES];
} vf;
typedef struct {
    bool lane[LANES];
} vmask;

#define EACH_LANE(type, expression)                                                                \
    type result;                                                                                   \
    _Pragma("GCC unroll 8") for (int i = 0; i < LANES; i++) result.lane[i] = (expression);         \
    return result
#define A a.lane[i]
#define B b.lane[i]

INLINE vf v_set(float value) { EACH_LANE(vf, value); }
INLINE vf v_load(const float *from) { EACH_LANE(vf, from[i]); }
INLINE void v_store(float *to, vf a) { memcpy(to, &a, sizeof a); }

INLINE vf v_add(vf a, vf b) { EACH_LANE(vf, A + B); }
INLINE vf v_sub(vf a, vf b) { EACH_LANE(vf, A - B); }
INLINE vf v_mul(vf a, vf b) { EACH_LANE(vf, (A) * (B)); }
INLINE vf v_div(vf a, vf b) { EACH_LANE(vf, A / B); }
INLINE vf v_sqrt(vf a) { EACH_LANE(vf, __builtin_sqrtf(A)); }
INLINE vf v_abs(vf a) { EACH_LANE(vf, fabsf(A)); }
/* Only `a` may be NaN, which gives `b`. */
INLINE vf v_min(vf a, vf b) { EACH_LANE(vf, MIN(A, B)); }
INLINE vf v_max(vf a, vf b) { EACH_LANE(vf, MAX(A, B)); }

INLINE vmask v_less(vf a, vf b) { EACH_LANE(vmask, A < B); }
INLINE vmask v_equal(vf a, vf b) { EACH_LANE(vmask, A == B); }
INLINE vmask v_both(vmask a, vmask b) { EACH_LANE(vmask, (A) & (B)); }
INLINE vmask v_either(vmask a, vmask b) { EACH_LANE(vmask, A | B); }
INLINE vf v_select(vmask mask, vf a, vf b) { EACH_LANE(vf, mask.lane[i] ? A : B); }
INLINE vf v_keep(vmask mask, vf a) { EACH_LANE(vf, mask.lane[i] ? A : 0); }

INLINE bool v_any(vmask a) {
    bool any = false;
    for (int i = 0; i < LANES; i++) any |= A;
    return any;
}

INLINE bool v_all(vmask a) {
    bool all = true;
    for (int i = 0; i < LANES; i++) all &= A;
    return all;
}

INLINE float v_sum(vf a) {
    const float *x = a.lane;
    return ((x[0] + x[4]) + (x[1] + x[5])) + ((x[2] + x[6]) + (x[3] + x[7]));
}

/* A positive float is mantissa * 2^(exponent - 127), the mantissa in [1, 2). */
INLINE vf v_exponent(vf a) { EACH_LANE(vf, (float)(int32_t)(bits_of(A) >> 23)); }
INLINE vf v_mantissa(vf a) { EACH_LANE(vf, float_of((bits_of(A) & 0x7fffff) | 0x3f800000)); }
/* Adds the low bits of `b` to the exponent of `a`. */
INLINE vf v_raise(vf a, vf b) { EACH_LANE(vf, float_of(bits_of(A) + (bits_of(B) << 23))); }

/* (value - origin) * scale in doubles, rounded once to floats. */
INLINE vf v_narrow(const double *values, const double *origin, const double *scale) {
    EACH_LANE(vf, (float)((values[i] - origin[i]) * scale[i]));
}

INLINE vf v_narrow_at(const double *values, const uint32_t *at, const double *origin,
                      const double *scale) {
    EACH_LANE(vf, (float)((values[at[i]] - origin[i]) * scale[i]));
}

#undef A
#undef B
