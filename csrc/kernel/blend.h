/* CompactGAHT's leaves. Each class gets one vector with a lane for each predictor, so a maximum or
 * a softmax across classes serves all the predictors at once. Scores are in bits. */

#define ABSENT_SCORE -1e4f
#define NO_DISTANCE 1e9f

#define YOUNG_ROWS 2048   /* until then, the lasting predictors are asked about every row */
#define TWIN 0.3f         /* the strangeness under which the leaf knows a row well */
#define RARE_SHARE 0.05   /* of naive Bayes's sample, which keeps all of a class's first rows */
#define MOST_CLAIM 40.0f  /* bits; more than the other predictors can hold against it */
#define SPIKE_REACH 16.0f /* deviations; see observe_group() */
#define DEVIATION (127 / KNEE) /* as a distance between sketches */
#define WINNING_ODDS 0.999f    /* the answer has odds of 1, less the error of v_exp2() */

/* How far below its best class a predictor can put another, so that none has a veto. */
#define SCORE_FLOORS                                                                               \
    LANE_CONSTANTS([LEAF_LINEAR] = -7, [LEAF_ROWS] = -12, [STREAM_LINEAR] = -13,                   \
                   [STREAM_ROWS] = -6, [LEAF_COUNTS] = -7, [LASTING_LINEAR] = -5,                  \
                   [STREAM_BAYES] = -9, [RARE_CLASS] = -MOST_CLAIM)

INLINE vmask linear_lanes(void) {
    return v_less(v_zero(), LANE_CONSTANTS([LEAF_LINEAR] = 1, [STREAM_LINEAR] = 1));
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
    bool lasting;          /* consult_lasting() ran; usual rows do without, to save time */
    uint32_t claimed;      /* the class that RARE_CLASS speaks for, */
    float claim;           /* in bits, or 0 */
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

/* How far the leaf's nearest row lies, where 1 is well beyond its usual distance. */
INLINE float strangeness(const blender *with, const opinion *view) {
    const stream *whole = with->whole;
    return v_least(view->nearest) /
           (whole->usual.distance + 2 * whole->usual.deviation + DEVIATION * 0.75f);
}

/* The weight under which a class is rare, or 0 if none is. */
INLINE double rare_below(const blender *with) {
    double total = 0, least = INFINITY;
    for (uint32_t c = 0; c < with->n_classes; c++) {
        double weight = leaf_entry(with->whole->bayes, c)->weight;
        total += weight, least = MIN(weight, least);
    }
    return least < total * RARE_SHARE ? total * RARE_SHARE : 0;
}

/* The other predictors favour the classes taught last, or those that the leaf has met. These do
 * not, so they steady the answers that the latest labels say nothing about. */
static void consult_lasting(const blender *with, prepared in, opinion *view) {
    const leaf *all = with->whole->bayes;
    float top = -INFINITY, second = -INFINITY;
    view->claimed = 0;
    for (uint32_t c = 0; c < with->n_classes; c++) {
        const class_state *state = lasting_class(with->whole->classes, with->width, c);
        if (USES(LASTING_LINEAR))
            view->scores[c][LASTING_LINEAR] =
                v_sum(linear_terms(all->shape, weights_of(state), in)) + state->own[STREAM_LINEAR];
        float bits = view->scores[c][STREAM_BAYES] =
            v_sum(likelihood(all->shape, leaf_entry(all, c), in.row, in.chosen)) / 2;
        second = MAX(second, MIN(bits, top));
        view->claimed += (c - view->claimed) & -(uint32_t)(bits > top);
        top = MAX(bits, top);
    }
    const float least_lead = 4; /* bits */
    if (with->n_classes > 1 && leaf_entry(all, view->claimed)->weight < rare_below(with) &&
        top - second > least_lead)
        view->claim = view->scores[view->claimed][RARE_CLASS] =
            MIN(top - second - least_lead, MOST_CLAIM) /
            (1 + *doubt_of(with->whole->classes, with->width, view->claimed));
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

    view->claim = 0;
    view->lasting = view->band != NEAR_BAND || whole->rows < YOUNG_ROWS ||
                    (USES(RARE_CLASS) && in.extent->outlying && strangeness(with, view) > TWIN &&
                     rare_below(with));
    if (view->lasting) consult_lasting(with, in, view);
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
