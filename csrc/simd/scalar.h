/* The vector vocabulary in plain C. This file defines what each word means: avx2.h and neon.h
 * must give the same bits, so sums have one order and nothing is fused or estimated. */
#include "../base.h"

#define SCALAR_LANES

typedef struct {
    float lane[LANES];
} vf;
typedef struct {
    bool lane[LANES];
} vmask;

/* Spelled out, since loops make this kernel several times slower to compile. */
#define LANE(n, expression)                                                                        \
    ({                                                                                             \
        enum { i = n };                                                                            \
        expression;                                                                                \
    })
#define EACH_LANE(type, e)                                                                         \
    return (type) {                                                                                \
        {                                                                                          \
            LANE(0, e), LANE(1, e), LANE(2, e), LANE(3, e), LANE(4, e), LANE(5, e), LANE(6, e),    \
                LANE(7, e)                                                                         \
        }                                                                                          \
    }
#define A a.lane[i]
#define B b.lane[i]

INLINE vf v_set(float value) { EACH_LANE(vf, value); }
INLINE vf v_load(const float *from) { EACH_LANE(vf, from[i]); }
INLINE void v_store(float *to, vf a) { memcpy(to, &a, sizeof a); }
INLINE float v_first(vf a) { return a.lane[0]; }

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
/* How many floats lie from 1 up to a positive one; negative below 1. */
INLINE vf v_floats_from_one(vf a) { EACH_LANE(vf, (float)((int32_t)bits_of(A) - 0x3f800000)); }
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

INLINE float v_least(vf a) {
    float least = a.lane[0];
    for (int i = 1; i < LANES; i++) least = MIN(least, a.lane[i]);
    return least;
}

/* In each half of the result: two sums of neighbours from that half of `a`, then two from `b`. */
INLINE vf v_pair_sums(vf a, vf b) {
    EACH_LANE(vf, (i & 2 ? b : a).lane[(i & 4) + i % 2 * 2] +
                      (i & 2 ? b : a).lane[(i & 4) + i % 2 * 2 + 1]);
}

/* Adds the high half to the low, and clears it. */
INLINE vf v_fold(vf a) { EACH_LANE(vf, i < 4 ? A + a.lane[i | 4] : 0); }

/* Lane i is bit i. */
INLINE uint8_t v_bits(vmask a) {
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++) bits |= (unsigned)A << i;
    return (uint8_t)bits;
}

/* Truncates values from 0 to under 256. */
INLINE void v_store_bytes(uint8_t *to, vf a) {
    for (int i = 0; i < LANES; i++) to[i] = (uint8_t)A;
}

/* For blocks of eight rows, laid out as in sketch.h: lane i is the least distance from the query
 * to row i of any block. Bytes of the first `number_chunks` count by their difference, and later
 * ones as `mismatch` if unequal. */
INLINE vf v_nearest(const uint8_t *rows, size_t blocks, const uint8_t *query, size_t number_chunks,
                    size_t chunks, uint8_t mismatch) {
    int32_t least[LANES];
    for (int i = 0; i < LANES; i++) least[i] = INT32_MAX;
    for (; blocks--; rows += chunks * 64) {
        for (int i = 0; i < LANES; i++) {
            int32_t sum = 0;
            const uint8_t *row = rows + i * 8, *wanted = query;
            for (; wanted < query + number_chunks * 8; wanted += 8, row += 64)
#pragma GCC unroll 8
                for (int j = 0; j < 8; j++) sum += abs(row[j] - wanted[j]);
            for (; wanted < query + chunks * 8; wanted += 8, row += 64)
#pragma GCC unroll 8
                for (int j = 0; j < 8; j++) sum += (row[j] != wanted[j]) * mismatch;
            least[i] = MIN(least[i], sum);
        }
    }
    EACH_LANE(vf, (float)least[i]);
}

#undef A
#undef B
