/* A row as CompactGAHT's predictors see it: squashed inputs, and a sketch. */
#include "../compact.h"

#define OUTLYING 2.5f    /* deviations */
#define INPUT_RANGE 3.0f /* of the linear models' squashed inputs */

typedef struct {
    float inverse_length; /* of the inputs, with the bias's 1 */
    float outlying;       /* 1 if some number is OUTLYING, else 0 */
} extent;

/* What the predictors need of a row, kept after its encoded numbers. */
typedef struct {
    const float *row;
    float *inputs; /* of the linear models */
    uint8_t *sketch;
    extent *extent;
    const choices *chosen;
} prepared;

INLINE prepared prepared_row(shape form, const float *row, const choices *chosen) {
    float *inputs = (float *)row + MAX(form.groups, 1) * LANES;
    uint8_t *sketch = (uint8_t *)(inputs + form.groups * LANES);
    return (prepared){row, inputs, sketch, (extent *)(sketch + sketch_chunks(&form) * CHUNK),
                      chosen};
}

INLINE vf squash(vf x) { return v_div(x, v_add(v_abs(x), v_set(KNEE))); }
INLINE vf as_bytes(vf squashed) { return v_mul_add(squashed, v_set(127), v_set(128.5f)); }

/* What each byte of a sketch becomes when its feature is encoded anew. */
static void rescale_bytes(const rescaling *change, uint8_t table[256]) {
    vf factor = v_set((float)CLAMP(change->factor, 1 / FAR, FAR)),
       offset = v_set((float)CLAMP(change->offset, -FAR, FAR));
    for (int first = 0; first < 256; first += LANES) {
        vf squashed = v_clamp(v_mul(v_add(v_indexes(), v_set(first - 128.0f)), v_set(1 / 127.0f)),
                              -0.999f, 0.999f);
        vf number = v_div(v_mul(squashed, v_set(KNEE)), v_sub(v_set(1), v_abs(squashed)));
        v_store_bytes(table + first, as_bytes(squash(v_mul_add(number, factor, offset))));
    }
    table[0] = 0;
}

INLINE void prepare(shape form, prepared out) {
    vf squares = v_zero(), widest = v_zero();
    for (size_t group = 0; group < form.gaussian; group++) {
        vf x = v_load(out.row + group * LANES);
        widest = v_max(v_abs(x), widest);
        vmask present = v_present(x);
        vf squashed = v_keep(present, squash(x));
        v_store_bytes(out.sketch + group * CHUNK, v_keep(present, as_bytes(squashed)));
        vf input = v_mul(squashed, v_set(INPUT_RANGE));
        v_store(out.inputs + group * LANES, input);
        squares = v_mul_add(input, input, squares);
    }
    uint8_t *symbol = out.sketch + form.gaussian * CHUNK;
    if (sketch_chunks(&form) > form.gaussian)
        memset(out.sketch + (sketch_chunks(&form) - 1) * CHUNK, 0, CHUNK);
    for (size_t group = form.gaussian; group < form.groups; group++) {
        vmask set = v_less(v_set(0.5f), v_load(out.row + group * LANES));
        vf input = v_keep(set, v_set(1));
        *symbol++ = v_bits(set);
        v_store(out.inputs + group * LANES, input);
        squares = v_add(input, squares);
    }
    for (ptrdiff_t j = 1; j <= form.n_nominals; j++) *symbol++ = category_symbol(out.row[-j]);
    *out.extent = (extent){1 / sqrtf(v_sum(squares) + (float)(1 + form.n_nominals)),
                           v_any(v_less(v_set(OUTLYING), widest))};
}

/* Its lanes sum to the logit, less the bias. */
INLINE vf linear_terms(shape form, const float *weights, prepared in) {
    vf terms = form.groups ? v_mul(v_load(weights), v_load(in.inputs)) : v_zero();
    for (size_t at = LANES; at < form.groups * LANES; at += LANES)
        terms = v_mul_add(v_load(weights + at), v_load(in.inputs + at), terms);
    if (!form.n_nominals) return terms;
    weights += form.groups * LANES;
    for (size_t at = 0; at < in.chosen->groups * LANES; at += LANES)
        terms = v_mul_add(v_load(weights + at), chosen_lanes(in.chosen, at), terms);
    float sum = 0;
    for (uint32_t i = 0; i < in.chosen->count; i++) sum += weights[in.chosen->numbers[i]];
    return v_add(terms, v_set(sum / LANES));
}
