/* CompactGAHT's bookkeeping: what its predictors keep when leaves split or merge, when the schema
 * or the encoding changes, and in a file. */
#include "compact.h"

#include "kernel.h"

enum { STREAM_BYTES = 512 };
_Static_assert(sizeof(stream) <= STREAM_BYTES, "undercharged");

#define MOST_COEFFICIENT 1e12f

/* Linear models and shares. */

static void add_class(class_state *to, const shape *new, const class_state *from, const shape *old,
                      float share) {
    for (uint32_t lane = 0; lane < LANES; lane++) to->own[lane] += from->own[lane] * share;
    for (uint32_t lane = 0; lane < old->n_numbers; lane++)
        weights_of(to)[lane] += weights_of(from)[lane] * share;
    for (uint32_t i = 0; i < old->category_groups * LANES; i++)
        weights_of(to)[new->groups *LANES + i] += weights_of(from)[old->groups * LANES + i] * share;
}

/* Follows a modest change. Past that the inputs were squashed flat, and the weight is left. */
static void rescale_class(class_state *state, uint32_t bias_lane, const rescaling *change) {
    if (change->factor < 0.5 || change->factor > 1e3 || fabs(change->offset) > 2) return;
    float *weight = &weights_of(state)[change->lane];
    *weight = fabsf(*weight) < 1e-9f ? 0 : (float)(*weight / change->factor);
    state->own[bias_lane] -= (float)(*weight * change->offset);
}

static void archive_class(class_state *state, const shape *form, const schema *known, bool in_leaf,
                          archive *file) {
    const float most = MOST_COEFFICIENT;
    archive_floats(file, &state->own[in_leaf ? LEAF_LINEAR : STREAM_LINEAR], 1, -most, most);
    archive_floats(file, &state->own[in_leaf ? LEAF_COUNTS : RARE_CLASS], 1, 0, in_leaf ? 2 : 1e3f);
    archive_floats(file, weights_of(state), form->n_numbers, -most, most);
    archive_floats(file, weights_of(state) + form->groups * LANES, known->n_categories, -most,
                   most);
}

/* Leaves. */

static uint32_t entry_annex_bytes(const shape *form) {
    return sizeof(class_annex) + linear_width(form) * sizeof(float) +
           leaf_capacity(form) * sketch_chunks(form) * CHUNK;
}

static uint32_t index_of(const leaf *self, uint32_t label) {
    uint32_t k = 0;
    while (k < self->n_classes && leaf_entry(self, k)->label != label) k++;
    return k;
}

static void bequeath(leaf *heir, const leaf *first, const leaf *second, const test *question,
                     bool right) {
    sketch_test as_bytes = question ? sketch_test_for(&first->shape, question) : (sketch_test){0};
    annex_of_leaf(heir)->squared_error =
        annex_of_leaf(first)->squared_error * (question || second ? 0.5f : 1);
    for (uint32_t k = 0; k < heir->n_classes; k++) {
        uint32_t label = leaf_entry(heir, k)->label;
        sketches rows = sketches_of(heir, k);
        class_state *state = &annex_of(heir, k)->state;
        uint32_t in_first = index_of(first, label),
                 in_second = second ? index_of(second, label) : 0;
        bool from_second = second && in_second < second->n_classes;
        if (in_first < first->n_classes) {
            sketches given = sketches_of(first, in_first);
            uint32_t reserved =
                from_second ? MIN(annex_of(second, in_second)->ring.count, rows.capacity / 2) : 0;
            add_class(state, &heir->shape, &annex_of(first, in_first)->state, &first->shape,
                      second ? 0.5f : 1);
            sketches_copy(rows, given, rows.capacity - reserved, question ? &as_bytes : NULL,
                          right);
            float *share = &state->own[LEAF_COUNTS];
            if (question && given.ring->count)
                *share = MAX(*share * rows.ring->count / given.ring->count, LEAST_SHARE);
        }
        if (from_second) {
            add_class(state, &heir->shape, &annex_of(second, in_second)->state, &second->shape,
                      0.5f);
            sketches_copy(rows, sketches_of(second, in_second), rows.capacity - rows.ring->count,
                          NULL, false);
        }
    }
}

static void archive_leaf(leaf *self, const schema *known, archive *file) {
    archive_floats(file, &annex_of_leaf(self)->squared_error, 1, 0, MOST_COEFFICIENT);
    for (uint32_t k = 0; k < self->n_classes; k++) {
        archive_class(&annex_of(self, k)->state, &self->shape, known, true, file);
        archive_u32(file, &annex_of(self, k)->passed_over, 1 << 16);
        sketches_archive(sketches_of(self, k), file);
    }
}

static const predictor blend_predictor = {
    .least_branch = 0.01f,
    .annex_bytes = sizeof(leaf_annex),
    .entry_annex_bytes = entry_annex_bytes,
    .insist = compact_shelter,
    .review = compact_review,
    .bequeath = bequeath,
    .archive = archive_leaf,
};

/* The stream. */

const predictor stream_bayes = {
    .variance_prior = 0.3f, .variance_floor = 0.01f, .unknown_variance = 4};

static uint64_t sketches_bytes(const shape *form) {
    return STREAM_SKETCHES * sketch_chunks(form) * CHUNK + 1;
}

static uint64_t classes_bytes(const shape *form, uint32_t n_classes) {
    return STATES_PER_CLASS * n_classes *
           (sizeof(class_state) + (uint64_t)linear_width(form) * sizeof(float));
}

static uint64_t state_bytes(const eht_config *config, const schema *most) {
    (void)config;
    shape form = shape_of(most, NULL, 0);
    return heap_charge(STREAM_BYTES) +
           heap_charge(leaf_bytes(&stream_bayes, &form, most->n_classes)) +
           heap_charge(sketches_bytes(&form)) + heap_charge(classes_bytes(&form, most->n_classes));
}

static void reshape(eht_model *model, const schema *old) {
    stream *self = model->state, before = *self;
    const schema *known = &model->encoder.schema;
    shape form = shape_of(known, NULL, 0);
    if (self->sketches && old->n_classes == known->n_classes &&
        !memcmp(&form, &self->shape, sizeof form))
        return;
    self->shape = form;
    self->sketches = heap_take(&model->memory, sketches_bytes(&form));
    self->classes = heap_take(&model->memory, classes_bytes(&form, known->n_classes));
    self->bayes = leaf_new(&model->memory, &stream_bayes, &form, NULL, known->n_classes);
    if (!model->memory.failed) {
        if (before.bayes) leaf_take_over(self->bayes, before.bayes);
        for (uint32_t label = 0; label < known->n_classes; label++)
            leaf_entry_for(self->bayes, label);
        leaf_refresh(self->bayes, &stream_bayes);
        /* In the order of their slots, which `labels` shares. */
        before.ring.next = before.ring.count % STREAM_SKETCHES;
        uint16_t next = self->ring.next;
        self->ring = (ring){0};
        sketches_copy(stream_sketches(self), stream_sketches(&before), STREAM_SKETCHES, NULL,
                      false);
        self->ring.next = next;
        for (uint32_t i = 0; i < STATES_PER_CLASS * old->n_classes; i++)
            add_class(stream_state(self->classes, linear_width(&form), i), &form,
                      stream_state(before.classes, linear_width(&before.shape), i), &before.shape,
                      1);
    }
    heap_release(&model->memory, before.sketches);
    heap_release(&model->memory, before.classes);
    heap_release(&model->memory, before.bayes);
}

/* Far rows are rare while labels flow, so their first weights matter. */
static float first_weight(int band, int lane) {
    /* clang-format off */
    static const float
        near[LANES] = {0.2f,  0.8f,  0.2f, 0.2f, 0.1f, 0,    0.2f},
        far[LANES] =  {0.25f, 0.65f, 0.4f, 0,    0.1f, 0.3f, 0.3f},
        run[LANES] =  {0.05f, 0.6f,  0,    0.1f, 0,    0,    0.6f};
    /* clang-format on */
    const float trust_lost_per_band = 0.15f;
    if (lane == RARE_CLASS) return 1;
    if (band == RUN_BAND) return run[lane];
    return band == NEAR_BAND ? near[lane] : far[lane] * (1 - band * trust_lost_per_band);
}

static void start(eht_model *model) {
    stream *self = model->state = heap_take(&model->memory, STREAM_BYTES);
    if (!self) return;
    for (int band = 0; band < BANDS; band++) {
        for (int lane = 0; lane < LANES; lane++) {
            self->blend[band][lane] = USES(lane) * first_weight(band, lane);
            self->mean_square[band][lane] = 1;
        }
    }
    for (int row = 0; row < STREAM_SKETCHES; row++) self->labels[row] = -1;
    reshape(model, &model->encoder.schema);
    tree_plant(model->trees);
}

static void stop(eht_model *model) {
    stream *self = model->state;
    if (!self) return;
    heap_release(&model->memory, self->sketches);
    heap_release(&model->memory, self->classes);
    heap_release(&model->memory, self->bayes);
    heap_release(&model->memory, self);
}

static void rescale(eht_model *model, const rescaling *changes, uint32_t count) {
    stream *self = model->state;
    for (const rescaling *change = changes; change < changes + count; change++) {
        uint8_t table[256];
        active_kernel->rescale_bytes(change, table);
        leaf_rescale(self->bayes, change);
        sketches_translate(stream_sketches(self), change->lane, table);
        for (uint32_t i = 0; i < STATES_PER_CLASS * model->encoder.schema.n_classes; i++)
            rescale_class(stream_state(self->classes, linear_width(&self->shape), i), STREAM_LINEAR,
                          change);
        for (uint32_t i = 0; i < model->trees->n_leaves; i++) {
            const leaf *changed = model->trees->leaves[i].leaf;
            for (uint32_t k = 0; k < changed->n_classes; k++) {
                rescale_class(&annex_of(changed, k)->state, LEAF_LINEAR, change);
                sketches_translate(sketches_of(changed, k), change->lane, table);
            }
        }
    }
    leaf_refresh(self->bayes, &stream_bayes);
}

static void archive_stream(eht_model *model, archive *file) {
    const schema *known = &model->encoder.schema;
    stream *self = model->state;
    if (file->loading) reshape(model, &(schema){0});
    if (model->memory.failed) return;
    archive_section(file, "BLND");
    for (int band = 0; band < BANDS; band++) {
        archive_floats(file, self->blend[band], LANES, 0, 1e6f);
        archive_floats(file, self->mean_square[band], LANES, 0, 1e6f);
    }
    archive_floats(file, self->labels, STREAM_SKETCHES, -1, (float)known->n_classes - 1);
    archive_floats(file, &self->usual.log_distance, 1, -1e3f, 1e3f);
    archive_floats(file, &self->usual.distance, 1, 0, MOST_COEFFICIENT);
    archive_floats(file, &self->usual.deviation, 1, 0, MOST_COEFFICIENT);
    archive_floats(file, &self->usual.weight, 1, 0, 2 * MOST_COEFFICIENT);
    archive_floats(file, &self->usual.error, 1, 0, 2);
    archive_floats(file, &self->latest_error, 1, 0, 2);
    archive_u32(file, &self->until_verdict, UINT32_MAX);
    archive_floats(file, &self->rows, 1, 0, MOST_COEFFICIENT);
    archive_floats(file, &self->runs.length, 1, 0, MOST_COEFFICIENT);
    archive_floats(file, &self->runs.brevity, 1, 0, 2);
    archive_floats(file, &self->runs.step, 1, 0, MOST_COEFFICIENT);
    archive_floats(file, &self->runs.stride, 1, 0, MOST_COEFFICIENT);
    sketches_archive(stream_sketches(self), file);
    for (uint32_t label = 0; label < known->n_classes; label++)
        leaf_archive_entry(self->bayes, leaf_entry(self->bayes, label), known, file);
    leaf_refresh(self->bayes, &stream_bayes);
    for (uint32_t i = 0; i < STATES_PER_CLASS * known->n_classes; i++)
        archive_class(stream_state(self->classes, linear_width(&self->shape), i), &self->shape,
                      known, false, file);
}

/* The linear models' inputs, the sketch, and the two floats of `extent` in kernel/blend_row.h. */
static uint32_t row_floats(const schema *known) {
    shape form = shape_of(known, NULL, 0);
    uint32_t most_chunks = form.groups + groups_for(form.n_nominals);
    return (form.groups + groups_for(most_chunks * CHUNK / sizeof(float) + 2)) * LANES;
}

static void run(eht_model *model, const block *rows, const eht_answers *answers) {
    active_kernel->run_blend(model, rows, answers);
}

static void explain(const eht_model *model, const leaf *reached, const float *row,
                    eht_reasons *reasons) {
    active_kernel->explain_blend(model, reached, row, reasons);
}

const learner compact_learner = {
    .tolerance = {.sample_period = 31, .eager_samples = 64, .ratio = 1.4, .shift = 0.5},
    .predictor = &blend_predictor,
    .leaf_state = gaht_state,
    .block_rows = 64,
    .run = run,
    .explain = explain,
    .row_floats = row_floats,
    .state_bytes = state_bytes,
    .start = start,
    .stop = stop,
    .reshape = reshape,
    .rescale = rescale,
    .archive = archive_stream,
};
