/* The vector vocabulary for NEON, two registers to a group; scalar.h defines the words.
 * 32-bit NEON has no division, square root or doubles, so those go lane by lane through VFP. */
#include "../base.h"

typedef struct {
    float32x4_t low, high;
} vf;
typedef struct {
    uint32x4_t low, high;
} vmask;

#define AS_INTS vreinterpretq_u32_f32
#define AS_FLOATS vreinterpretq_f32_u32
#define HALVES_1(type, operation)                                                                  \
    return (type) { operation(a.low), operation(a.high) }
#define HALVES_2(type, operation)                                                                  \
    return (type) { operation(a.low, b.low), operation(a.high, b.high) }

#ifdef __aarch64__
#define divide_four vdivq_f32
#define root_four vsqrtq_f32
#define less_four vcltq_f32
#define least_four vminnmq_f32
#define most_four vmaxnmq_f32
#define add_pairs vpaddq_f32

INLINE bool v_any(vmask a) { return vmaxvq_u32(vorrq_u32(a.low, a.high)); }
INLINE bool v_all(vmask a) { return vminvq_u32(vandq_u32(a.low, a.high)); }

INLINE float32x4_t narrow_four(double a, double b, double c, double d, const double *origin,
                               const double *scale) {
    float64x2_t low =
        vmulq_f64(vsubq_f64((float64x2_t){a, b}, vld1q_f64(origin)), vld1q_f64(scale));
    float64x2_t high =
        vmulq_f64(vsubq_f64((float64x2_t){c, d}, vld1q_f64(origin + 2)), vld1q_f64(scale + 2));
    return vcvt_high_f32_f64(vcvt_f32_f64(low), high);
}
#else
INLINE float32x4_t divide_four(float32x4_t a, float32x4_t b) {
    return (float32x4_t){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]};
}

INLINE float32x4_t root_four(float32x4_t a) {
    return (float32x4_t){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

/* GCC compiles vcltq_f32 lane by lane, in 40 instructions, unless its maths may be inexact. */
INLINE uint32x4_t less_four(float32x4_t a, float32x4_t b) {
    uint32x4_t mask;
    __asm__("vcgt.f32 %q0, %q2, %q1" : "=w"(mask) : "w"(a), "w"(b));
    return mask;
}

INLINE float32x4_t least_four(float32x4_t a, float32x4_t b) {
    return vbslq_f32(less_four(a, b), a, b);
}

INLINE float32x4_t most_four(float32x4_t a, float32x4_t b) {
    return vbslq_f32(less_four(b, a), a, b);
}

INLINE float32x4_t add_pairs(float32x4_t a, float32x4_t b) {
    return vcombine_f32(vpadd_f32(vget_low_f32(a), vget_high_f32(a)),
                        vpadd_f32(vget_low_f32(b), vget_high_f32(b)));
}

INLINE uint64_t squeeze(uint32x4_t mask) {
    return vget_lane_u64(vreinterpret_u64_u16(vmovn_u32(mask)), 0);
}

INLINE bool v_any(vmask a) { return squeeze(vorrq_u32(a.low, a.high)) != 0; }
INLINE bool v_all(vmask a) { return squeeze(vandq_u32(a.low, a.high)) == UINT64_MAX; }

INLINE float32x4_t narrow_four(double a, double b, double c, double d, const double *origin,
                               const double *scale) {
    return (float32x4_t){(float)((a - origin[0]) * scale[0]), (float)((b - origin[1]) * scale[1]),
                         (float)((c - origin[2]) * scale[2]), (float)((d - origin[3]) * scale[3])};
}
#endif

INLINE vf v_set(float value) { return (vf){vdupq_n_f32(value), vdupq_n_f32(value)}; }
INLINE vf v_load(const float *from) { return (vf){vld1q_f32(from), vld1q_f32(from + 4)}; }

INLINE void v_store(float *to, vf a) {
    vst1q_f32(to, a.low);
    vst1q_f32(to + 4, a.high);
}

INLINE float v_first(vf a) { return vgetq_lane_f32(a.low, 0); }

INLINE vf v_add(vf a, vf b) { HALVES_2(vf, vaddq_f32); }
INLINE vf v_sub(vf a, vf b) { HALVES_2(vf, vsubq_f32); }
INLINE vf v_mul(vf a, vf b) { HALVES_2(vf, vmulq_f32); }
INLINE vf v_div(vf a, vf b) { HALVES_2(vf, divide_four); }
INLINE vf v_sqrt(vf a) { HALVES_1(vf, root_four); }
INLINE vf v_abs(vf a) { HALVES_1(vf, vabsq_f32); }
INLINE vf v_min(vf a, vf b) { HALVES_2(vf, least_four); }
INLINE vf v_max(vf a, vf b) { HALVES_2(vf, most_four); }

INLINE vmask v_less(vf a, vf b) { HALVES_2(vmask, less_four); }
INLINE vmask v_equal(vf a, vf b) { HALVES_2(vmask, vceqq_f32); }
INLINE vmask v_both(vmask a, vmask b) { HALVES_2(vmask, vandq_u32); }
INLINE vmask v_either(vmask a, vmask b) { HALVES_2(vmask, vorrq_u32); }

INLINE vf v_select(vmask mask, vf a, vf b) {
    return (vf){vbslq_f32(mask.low, a.low, b.low), vbslq_f32(mask.high, a.high, b.high)};
}

INLINE vf v_keep(vmask mask, vf a) {
    return (vf){AS_FLOATS(vandq_u32(mask.low, AS_INTS(a.low))),
                AS_FLOATS(vandq_u32(mask.high, AS_INTS(a.high)))};
}

INLINE float v_sum(vf a) {
    float32x4_t four = vaddq_f32(a.low, a.high), two = add_pairs(four, four);
    return vgetq_lane_f32(add_pairs(two, two), 0);
}

INLINE float32x4_t exponent_four(float32x4_t a) {
    return vcvtq_f32_u32(vshrq_n_u32(AS_INTS(a), 23));
}

INLINE float32x4_t mantissa_four(float32x4_t a) {
    return vbslq_f32(vdupq_n_u32(0x7fffff), a, vdupq_n_f32(1));
}

INLINE float32x4_t raise_four(float32x4_t a, float32x4_t b) {
    return AS_FLOATS(vaddq_u32(AS_INTS(a), vshlq_n_u32(AS_INTS(b), 23)));
}

INLINE float32x4_t from_one_four(float32x4_t a) {
    return vcvtq_f32_s32(vsubq_s32(vreinterpretq_s32_f32(a), vdupq_n_s32(0x3f800000)));
}

INLINE vf v_floats_from_one(vf a) { HALVES_1(vf, from_one_four); }
INLINE vf v_exponent(vf a) { HALVES_1(vf, exponent_four); }
INLINE vf v_mantissa(vf a) { HALVES_1(vf, mantissa_four); }
INLINE vf v_raise(vf a, vf b) { HALVES_2(vf, raise_four); }

INLINE vf v_narrow(const double *x, const double *origin, const double *scale) {
    return (vf){narrow_four(x[0], x[1], x[2], x[3], origin, scale),
                narrow_four(x[4], x[5], x[6], x[7], origin + 4, scale + 4)};
}

INLINE vf v_narrow_at(const double *x, const uint32_t *at, const double *origin,
                      const double *scale) {
    return (vf){narrow_four(x[at[0]], x[at[1]], x[at[2]], x[at[3]], origin, scale),
                narrow_four(x[at[4]], x[at[5]], x[at[6]], x[at[7]], origin + 4, scale + 4)};
}

INLINE float v_least(vf a) {
    float32x4_t four = vminq_f32(a.low, a.high);
    float32x2_t two = vpmin_f32(vget_low_f32(four), vget_high_f32(four));
    return vget_lane_f32(vpmin_f32(two, two), 0);
}

INLINE vf v_pair_sums(vf a, vf b) { HALVES_2(vf, add_pairs); }
INLINE vf v_fold(vf a) { return (vf){vaddq_f32(a.low, a.high), vdupq_n_f32(0)}; }

INLINE uint8x8_t low_bytes(uint32x4_t low, uint32x4_t high) {
    return vmovn_u16(vcombine_u16(vmovn_u32(low), vmovn_u32(high)));
}

INLINE uint8_t v_bits(vmask a) {
    uint8x8_t bits = vand_u8(low_bytes(a.low, a.high), vcreate_u8(0x8040201008040201));
    return (uint8_t)vget_lane_u64(vpaddl_u32(vpaddl_u16(vpaddl_u8(bits))), 0);
}

INLINE void v_store_bytes(uint8_t *to, vf a) {
    vst1_u8(to, low_bytes(vcvtq_u32_f32(a.low), vcvtq_u32_f32(a.high)));
}

/* Two registers of two rows, each as four partial sums, become one of four rows. */
INLINE uint32x4_t row_sums(uint16x8_t first, uint16x8_t second) {
    uint32x4_t a = vpaddlq_u16(first), b = vpaddlq_u16(second);
#ifdef __aarch64__
    return vpaddq_u32(a, b);
#else
    return vcombine_u32(vpadd_u32(vget_low_u32(a), vget_high_u32(a)),
                        vpadd_u32(vget_low_u32(b), vget_high_u32(b)));
#endif
}

INLINE uint16x8_t add_two_rows(uint16x8_t sums, const uint8_t *rows, uint8x16_t wanted,
                               bool numbers, uint8_t mismatch) {
    uint8x16_t bytes = vld1q_u8(rows);
    return vpadalq_u8(sums, numbers ? vabdq_u8(bytes, wanted)
                                    : vbicq_u8(vdupq_n_u8(mismatch), vceqq_u8(bytes, wanted)));
}

INLINE vf v_nearest(const uint8_t *rows, size_t blocks, const uint8_t *query, size_t number_chunks,
                    size_t chunks, uint8_t mismatch) {
    enum { CHUNKS_IN_16_BITS = 128 };
    uint32x4_t least_low = vdupq_n_u32(INT32_MAX), least_high = least_low;
    while (blocks--) {
        uint32x4_t low = vdupq_n_u32(0), high = low;
        for (size_t chunk = 0; chunk < chunks;) {
            uint16x8_t a = vdupq_n_u16(0), b = a, c = a, d = a;
#pragma GCC unroll 2
            for (size_t end = MIN(chunk + CHUNKS_IN_16_BITS, chunks); chunk < end;
                 chunk++, rows += 64) {
                uint8x16_t wanted =
                    vcombine_u8(vld1_u8(query + 8 * chunk), vld1_u8(query + 8 * chunk));
#define ADD_CHUNK(numbers)                                                                         \
    (a = add_two_rows(a, rows, wanted, numbers, mismatch),                                         \
     b = add_two_rows(b, rows + 16, wanted, numbers, mismatch),                                    \
     c = add_two_rows(c, rows + 32, wanted, numbers, mismatch),                                    \
     d = add_two_rows(d, rows + 48, wanted, numbers, mismatch))
                chunk < number_chunks ? ADD_CHUNK(true) : ADD_CHUNK(false);
#undef ADD_CHUNK
            }
            low = vaddq_u32(low, row_sums(a, b));
            high = vaddq_u32(high, row_sums(c, d));
        }
        least_low = vminq_u32(least_low, low);
        least_high = vminq_u32(least_high, high);
    }
    return (vf){vcvtq_f32_u32(least_low), vcvtq_f32_u32(least_high)};
}
