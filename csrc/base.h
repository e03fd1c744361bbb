/* Small things that every part of the core shares. */
#ifndef EHT_BASE_H
#define EHT_BASE_H

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "edge_ht.h"

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For a choice that no processor could predict. */
#define EITHER(condition, a, b)                                                                    \
    (__builtin_expect_with_probability(!!(condition), 1, 0.5) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

/* Every kernel works on groups of eight floats, whatever its registers hold. */
enum { LANES = 8 };

#define LOG2_E 1.44269504f
/* Encoded values stay under this, so that their weighted squares fit a float. */
#define FAR 0x1p30f

INLINE uint32_t groups_for(uint32_t lanes) { return (lanes + LANES - 1) / LANES; }

/* Rounds up by at most an eighth: room that grows geometrically, yet depends on the count alone,
 * so that a loaded model holds the same bytes as the one saved. */
INLINE uint32_t with_room(uint32_t count) {
    if (count < 16) return count;
    uint32_t step = 1u << (28 - __builtin_clz(count));
    return (count + step - 1) / step * step;
}

INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE uint64_t double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Orders as the float does. A search for the largest then waits one cycle a step, not ten. */
INLINE int32_t rank_of(float value) {
    int32_t bits = (int32_t)bits_of(value);
    return bits ^ (int32_t)((uint32_t)(bits >> 31) >> 1);
}

/* libm differs between machines in the last bit, and one bit can change a split. This series in
 * m - 1, for log2 of a mantissa m, serves scalars and vectors alike. */
static const float LOG2_FINE[] = {1.44268325f,   -0.72044237f, 0.469301687f,
                                  -0.303389667f, 0.146433614f, -0.034595211f};

/* For positive, normal values; good to 1e-5. */
INLINE float log2_of(float value) {
    uint32_t bits = bits_of(value);
    float t = float_of((bits & 0x7fffff) | 0x3f800000) - 1, series = LOG2_FINE[5];
    for (int i = 4; i >= 0; i--) series = series * t + LOG2_FINE[i];
    return (float)((int32_t)(bits >> 23) - 127) + series * t;
}

/* SplitMix64. */
INLINE uint64_t random_next(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

INLINE uint32_t random_below(uint64_t *state, uint32_t bound) {
    return (uint32_t)((random_next(state) >> 32) * bound >> 32);
}

#endif
