/* Functions written once over the vocabulary. */

#define LANE_CONSTANTS(...) v_load((const float[LANES]){__VA_ARGS__})

INLINE vf v_zero(void) { return v_set(0); }
INLINE vmask v_present(vf x) { return v_equal(x, x); }
INLINE vf v_mul_add(vf a, vf b, vf c) { return v_add(v_mul(a, b), c); }
INLINE vf v_clamp(vf x, float low, float high) { return v_min(v_max(x, v_set(low)), v_set(high)); }

INLINE vf v_indexes(void) {
    static const float indexes[LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    return v_load(indexes);
}

INLINE float v_lane(vf x, uint32_t lane) {
    float lanes[LANES];
    v_store(lanes, x);
    return lanes[lane];
}

/* Coefficients from the constant term up. */
INLINE vf v_series(vf x, const float *coefficients, int count) {
    vf sum = v_set(coefficients[count - 1]);
#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i--) sum = v_mul_add(sum, x, v_set(coefficients[i]));
    return sum;
}

INLINE vf v_log2(vf x) {
    vf t = v_sub(v_mantissa(x), v_set(1));
    return v_mul_add(v_series(t, LOG2_FINE, 6), t, v_sub(v_exponent(x), v_set(127)));
}

/* Good to 0.006. */
INLINE vf v_rough_log2(vf x) {
    const float unbiased[] = {-1.66403002f - 127, 2.00936479f, -0.339751814f};
    return v_add(v_series(v_mantissa(x), unbiased, 3), v_exponent(x));
}

/* `factor` times log2(x), drawn straight between powers of two: up to 0.086 low, but always rising
 * with x. Naive Bayes needs no more. */
INLINE vf v_crude_log2(vf x, float factor) {
    return v_mul(v_floats_from_one(x), v_set(factor * 0x1p-23f));
}

INLINE float crude_log2(float x) { return v_first(v_crude_log2(v_set(x), 1)); }
INLINE float rough_log2(float x) { return v_first(v_rough_log2(v_set(x))); }

/* Good to 1e-4. The argument is at most 60, and is floored at -60 to keep denormals out. */
INLINE vf v_exp2(vf x) {
    static const float series[] = {0.999924481f, 0.693121034f, 0.242640083f, 0.0559220356f};
    x = v_max(x, v_set(-60));
    vf rounder = v_set(0x1.8p23f), whole = v_add(x, rounder);
    return v_raise(v_series(v_sub(x, v_sub(whole, rounder)), series, 4), whole);
}

/* Abramowitz and Stegun 26.2.18, good to 2.5e-4. */
INLINE vf v_normal_cdf(vf z) {
    static const float series[] = {1, 0.196854f, 0.115194f, 0.000344f, 0.019527f};
    vf base = v_series(v_min(v_abs(z), v_set(6)), series, 5);
    base = v_mul(base, base);
    vf tail = v_div(v_set(0.5f), v_mul(base, base));
    return v_select(v_less(z, v_zero()), tail, v_sub(v_set(1), tail));
}
