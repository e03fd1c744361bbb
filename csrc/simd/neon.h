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

INLINE float32x4_t least_four(float32x4_t a, float32x4_t b) {
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE float32x4_t most_four(float32x4_t a, float32x4_t b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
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

INLINE vf v_add(vf a, vf b) { HALVES_2(vf, vaddq_f32); }
INLINE vf v_sub(vf a, vf b) { HALVES_2(vf, vsubq_f32); }
INLINE vf v_mul(vf a, vf b) { HALVES_2(vf, vmulq_f32); }
INLINE vf v_div(vf a, vf b) { HALVES_2(vf, divide_four); }
INLINE vf v_sqrt(vf a) { HALVES_1(vf, root_four); }
INLINE vf v_abs(vf a) { HALVES_1(vf, vabsq_f32); }
INLINE vf v_min(vf a, vf b) { HALVES_2(vf, least_four); }
INLINE vf v_max(vf a, vf b) { HALVES_2(vf, most_four); }

INLINE vmask v_less(vf a, vf b) { HALVES_2(vmask, vcltq_f32); }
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
