/* CompactGAHT's leaves. Each class gets one vector with a lane for each predictor, so a maximum or
 * a softmax across classes serves all the predictors at once. Scores are in bits. */
#include "../compact.h"

#define ABSENT_SCORE -1e4f
#define NO_DISTANCE 1e9f

#define YOUNG_ROWS 2048        /* until then, the lasting predictors are asked about every row */
#define INPUT_RANGE 3.0f       /* of the linear models' squashed inputs */
#define SPIKE_REACH 16.0f      /* deviations; see observe_group() */
#define DEVIATION (127 / KNEE) /* as a distance between sketches */
#define WINNING_ODDS 0.999f    /* the answer has odds of 1, less the error of v_exp2() */

/* How far below its best class a predictor can put another, so that none has a veto. */
#define SCORE_FLOORS                                                                               \
    LANE_CONSTANTS([LEAF_LINEAR] = -7, [LEAF_ROWS] = -12, [STREAM_LINEAR] = -13,                   \
                   [STREAM_ROWS] = -6, [LEAF_COUNTS] = -7, [LASTING_LINEAR] = -5,                  \
                   [STREAM_BAYES] = -9)

INLINE vmask linear_lanes(void) {
    return v_less(v_zero(), LANE_CONSTANTS([LEAF_LINEAR] = 1, [STREAM_LINEAR] = 1));
}

/* What the predictors need of a row, kept after its encoded numbers. */
typedef struct {
    const float *row;
    float *inputs; /* of the linear models */
    uint8_t *sketch;
    float *inverse_length; /* of the inputs, with the bias's 1 */
    const choices *chosen;
} prepared;

INLINE prepared prepared_row(shape form, const float *row, const choices *chosen) {
    float *inputs = (float *)row + MAX(form.groups, 1) * LANES,
          *sketch = inputs + form.groups * LANES;
    return (prepared){row, inputs, (uint8_t *)sketch,
                      sketch + sketch_chunks(&form) * CHUNK / sizeof(float), chosen};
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
    vf squares = v_zero();
    for (size_t group = 0; group < form.gaussian; group++) {
        vf x = v_load(out.row + group * LANES);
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
    *out.inverse_length = 1 / sqrtf(v_sum(squares) + (float)(1 + form.n_nominals));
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

/* A model's constants for the length of a block. */
typedef struct {
    stream *whole;
    uint32_t n_classes, width, capacity;
    float softening;  /* added to distances, so that near rows are not infinitely near */
    float background; /* nearness that every class has, so that far rows alone decide nothing */
} blender;

INLINE blender blender_for(const eht_model *model) {
    stream *whole = model->state;
    const shape *form = &whole->shape;
    uint32_t n_bytes = MIN(form->n_numbers, form->gaussian * LANES) + form->groups -
                       form->gaussian + form->n_nominals;
    float softening = 3.5f + 0.5f * n_bytes, far = softening / (softening + 30 + 17.0f * n_bytes);
    return (blender){
        whole,     model->encoder.schema.n_classes, linear_width(form), leaf_capacity(form),
        softening, (far * far) * (far * far)};
}

typedef struct {
    uint32_t taught, band; /* the leaf's entry for the row's label; n_classes if there is none */
    float log_distance;    /* to the nearest of the stream's latest rows */
    vf nearest;            /* its least lane is the distance to the nearest row in the leaf */
    float distances[STREAM_SKETCHES]; /* to each of those latest rows */
    vf inverse_total;                 /* of `odds` */
    /* By class. Scores are relative to the best class and floored; odds are 2^score, unfloored. */
    float scores[EHT_MAX_CLASSES][LANES], odds[EHT_MAX_CLASSES][LANES];
} opinion;

INLINE vf squared(vf x) { return v_mul(x, x); }

INLINE vf nearness(const blender *with, vf distances) {
    vf softening = v_set(with->softening);
    return squared(squared(v_div(softening, v_add(distances, softening))));
}

/* Leaves the leaf's sums, half added up, in `odds`, and its classes' own lanes in `scores`. */
INLINE void consult_leaf(const blender *with, shape form, const leaf *reached, prepared in,
                         uint32_t label, opinion *view) {
    for (uint32_t c = 0; reached->n_classes < with->n_classes && c < with->n_classes; c++) {
        v_store(view->odds[c], v_zero());
        v_store(view->scores[c], LANE_CONSTANTS([LEAF_LINEAR] = ABSENT_SCORE));
    }
    uint32_t taught = reached->n_classes;
    vf nearest = v_set(NO_DISTANCE);
    for (uint32_t k = 0; k < reached->n_classes; k++) {
        uint32_t c = leaf_entry(reached, k)->label;
        const class_annex *annex = annex_of(reached, k);
        const float *weights = weights_of(&annex->state);
        taught = c == label ? k : taught;
        /* Each lane's nearest row, of every eighth: nearly the class's eight nearest. */
        vf distances = v_nearest((const uint8_t *)(weights + with->width),
                                 USES(LEAF_ROWS) ? groups_for(annex->ring.count) : 0, in.sketch,
                                 form.gaussian, sketch_chunks(&form), MISMATCH);
        vmask filled = v_less(v_indexes(), v_set(annex->ring.count));
        nearest = v_min(v_select(filled, distances, nearest), nearest);
        vf near = v_keep(filled, nearness(with, distances));
        v_store(view->odds[c],
                v_pair_sums(USES(LEAF_LINEAR) ? linear_terms(form, weights, in) : v_zero(), near));
        v_store(view->scores[c], v_load(annex->state.own));
    }
    view->taught = taught;
    view->nearest = nearest;
}

/* The other predictors favour the classes taught last. These two do not, so they steady the
 * answers that the latest labels say nothing about. Near rows do without them, to save time. */
INLINE bool asks_lasting(const stream *whole, const opinion *view) {
    return view->band != NEAR_BAND || whole->rows < YOUNG_ROWS;
}

static void consult_lasting(const blender *with, prepared in, opinion *view) {
    const leaf *all = with->whole->bayes;
    for (uint32_t c = 0; c < with->n_classes; c++) {
        const class_state *state = lasting_class(with->whole->classes, with->width, c);
        if (USES(LASTING_LINEAR))
            view->scores[c][LASTING_LINEAR] =
                v_sum(linear_terms(all->shape, weights_of(state), in)) + state->own[STREAM_LINEAR];
        if (USES(STREAM_BAYES))
            view->scores[c][STREAM_BAYES] =
                v_sum(likelihood(all->shape, leaf_entry(all, c), in.row, in.chosen)) / 2;
    }
}

/* `excess` is how much farther than usual the latest rows lie, in bits. */
INLINE uint32_t band_for(const stream *whole, float excess) {
    const float long_run = 25, scattered = 0.65f;
    uint32_t band = (excess > 0.75f) + (excess > 1.5f) + (excess > 2.5f);
    if (whole->runs.brevity >= 1 / long_run || band == FARTHEST_BAND) return band;
    /* If a run's rows are scattered, and not a trail, a row from any other time looks like them. */
    bool no_trail = whole->runs.step > scattered * whole->runs.stride;
    return no_trail || band == FAR_BAND ? RUN_BAND : band;
}

INLINE void consult(const blender *with, shape form, const leaf *reached, prepared in,
                    uint32_t label, opinion *view) {
    enum { BLOCKS = STREAM_SKETCHES / LANES };
    const stream *whole = with->whole;
    vf near[BLOCKS], labels[BLOCKS], nearest = v_set(NO_DISTANCE);
#pragma GCC unroll 4
    for (size_t b = 0; b < BLOCKS; b++) {
        vf distances = v_nearest(whole->sketches + b * sketch_chunks(&form) * BLOCK_CHUNK, 1,
                                 in.sketch, form.gaussian, sketch_chunks(&form), MISMATCH);
        labels[b] = v_load(whole->labels + b * LANES);
        nearest = v_min(v_select(v_less(labels[b], v_zero()), nearest, distances), nearest);
        near[b] = nearness(with, distances);
        v_store(view->distances + b * LANES, distances);
    }
    view->log_distance = rough_log2(v_least(nearest) + with->softening);
    view->band = band_for(whole, view->log_distance - whole->usual.log_distance);
    consult_leaf(with, form, reached, in, label, view);

    if (asks_lasting(whole, view)) consult_lasting(with, in, view);
    vmask in_bits =
        v_equal(v_zero(), LANE_CONSTANTS([LEAF_ROWS] = 1, [STREAM_ROWS] = 1, [LEAF_COUNTS] = 1));
    vf background =
        v_mul(LANE_CONSTANTS([LEAF_ROWS] = 1, [STREAM_ROWS] = 1), v_set(with->background));
    vf top = v_set(-INFINITY), class = v_zero();
    for (uint32_t c = 0; c < with->n_classes; c++, class = v_add(class, v_set(1))) {
        const class_state *state = stream_class(whole->classes, with->width, c);
        vf same = v_keep(v_equal(labels[0], class), near[0]);
#pragma GCC unroll 4
        for (size_t b = 1; b < BLOCKS; b++)
            same = v_add(same, v_keep(v_equal(labels[b], class), near[b]));
        vf sums = v_fold(v_pair_sums(
            v_load(view->odds[c]),
            v_pair_sums(USES(STREAM_LINEAR) ? linear_terms(form, weights_of(state), in) : v_zero(),
                        USES(STREAM_ROWS) ? same : v_zero())));
        vf raw = v_add(sums, v_add(v_add(v_load(view->scores[c]), background), v_load(state->own)));
        vf score = v_select(in_bits, raw, v_rough_log2(raw));
        v_store(view->scores[c], score);
        top = v_max(score, top);
    }

    vmask blended = v_less(v_zero(), LANE_CONSTANTS([BLENDED] = 1));
    vf blend = v_load(whole->blend[view->band]), best = v_set(-INFINITY);
    for (uint32_t c = 0; c < with->n_classes; c++) {
        vf relative = v_sub(v_load(view->scores[c]), top), floored = v_max(relative, SCORE_FLOORS);
        vf sum = v_set(v_sum(v_mul(floored, blend)));
        v_store(view->scores[c], floored);
        v_store(view->odds[c], v_select(blended, sum, relative));
        best = v_max(sum, best);
    }
    vf total = v_zero();
    best = v_keep(blended, best);
    for (uint32_t c = 0; c < with->n_classes; c++) {
        vf odds = v_exp2(v_sub(v_load(view->odds[c]), best));
        v_store(view->odds[c], odds);
        total = v_add(total, odds);
    }
    view->inverse_total = v_div(v_set(1), total);
}

/* The likeliest class but `except`, or -1. */
INLINE int32_t likeliest(const blender *with, const opinion *view, int32_t except) {
    int32_t best = -1;
    float most = 0;
    for (int32_t c = 0; c < (int32_t)with->n_classes; c++) {
        float odds = c == except ? 0 : view->odds[c][BLENDED];
        best += (c - best) & -(int32_t)(odds > most);
        most = MAX(odds, most);
    }
    return best;
}

/* Rises from 0 to 1, and is one half at 1. */
INLINE float steeply(float ratio) {
    ratio = ratio < 0.01f ? 0 : MIN(ratio, 100);
    ratio *= ratio, ratio *= ratio;
    return ratio / (1 + ratio);
}

/* How far the leaf's nearest row lies, where 1 is well beyond its usual distance. */
INLINE float strangeness(const blender *with, const opinion *view) {
    const stream *whole = with->whole;
    return v_least(view->nearest) /
           (whole->usual.distance + 2 * whole->usual.deviation + DEVIATION * 0.75f);
}

/* Sketches squash one wild value among many usual ones, so the range seen is checked as well. */
static float unfamiliarity(const blender *with, const opinion *view, const float *row) {
    const leaf *all = with->whole->bayes;
    vf inside = v_zero();
    for (uint32_t group = 0; group < all->shape.gaussian; group++) {
        vf low = v_zero(), high = v_zero(), x = v_load(row + group * LANES);
        for (uint32_t c = 0; c < with->n_classes; c++) {
            low = v_min(v_load(entry_gaussians(leaf_entry(all, c))[group].low), low);
            high = v_max(v_load(entry_gaussians(leaf_entry(all, c))[group].high), high);
        }
        vf span = v_add(v_sub(high, low), v_set(1));
        inside = v_min(v_div(v_sub(x, low), span), v_min(v_div(v_sub(high, x), span), inside));
    }
    float nearest = strangeness(with, view);
    return steeply(MAX(nearest, MIN(-2 * v_least(inside), 4 * nearest)));
}

INLINE void answer(const blender *with, const opinion *view, const float *row,
                   const eht_answers *out, size_t at) {
    out->classes[at] = likeliest(with, view, -1);
    if (out->unfamiliar) out->unfamiliar[at] = with->n_classes ? unfamiliarity(with, view, row) : 1;
    if (!out->probabilities) return;
    float inverse_total = v_lane(view->inverse_total, BLENDED);
    for (uint32_t c = 0; c < with->n_classes; c++)
        out->probabilities[at * out->stride + c] = view->odds[c][BLENDED] * inverse_total;
}

static void add_linear_evidence(shape form, const class_state *state, prepared in, float factor,
                                float *features) {
    const float *weights = weights_of(state);
    for (uint32_t lane = 0; lane < form.n_numbers; lane++)
        features[lane] += factor * weights[lane] * in.inputs[lane];
    for (int32_t j = 1; j <= form.n_nominals; j++)
        if (in.row[-j] >= 0)
            features[form.n_numbers + j - 1] +=
                factor * weights[form.groups * LANES + (int32_t)in.row[-j]];
}

/* A feature's evidence is its terms in the linear models, plus its part in making the answer's
 * nearest row nearer than the rival's. */
static void explain_blend(const eht_model *model, const leaf *reached, const float *row,
                          eht_reasons *reasons) {
    const blender with = blender_for(model);
    shape form = reached->shape;
    choices chosen;
    read_choices(form, row, &chosen);
    prepared in = prepared_row(form, row, &chosen);
    opinion view;
    prepare(form, in);
    consult(&with, form, reached, in, 0, &view);
    int32_t pair[2] = {reasons->answer = likeliest(&with, &view, -1)};
    pair[1] = reasons->rival = likeliest(&with, &view, pair[0]);
    if (pair[1] < 0) return;
    const float *blend = with.whole->blend[view.band];
    for (int lane = 0; lane < LANES; lane++)
        reasons->predictors[lane] =
            blend[lane] * (view.scores[pair[0]][lane] - view.scores[pair[1]][lane]);
    bool both_in_leaf = leaf_find(reached, pair[0]) && leaf_find(reached, pair[1]);
    /* The slope of the nearness score, in bits for each unit of distance. */
    float slope = 4 * LOG2_E / (v_least(view.nearest) + with.softening + DEVIATION);
    for (int side = 0; side < 2; side++) {
        float sign = side ? -1 : 1;
        add_linear_evidence(form, stream_class(with.whole->classes, with.width, pair[side]), in,
                            sign * blend[STREAM_LINEAR], reasons->features);
        if (asks_lasting(with.whole, &view))
            add_linear_evidence(form, lasting_class(with.whole->classes, with.width, pair[side]),
                                in, sign * blend[LASTING_LINEAR], reasons->features);
        for (uint32_t k = 0; both_in_leaf && k < reached->n_classes; k++) {
            if (leaf_entry(reached, k)->label != pair[side]) continue;
            add_linear_evidence(form, &annex_of(reached, k)->state, in, sign * blend[LEAF_LINEAR],
                                reasons->features);
            sketches_apportion(sketches_of(reached, k), in.sketch, -sign * slope * blend[LEAF_ROWS],
                               reasons->features);
        }
    }
}
