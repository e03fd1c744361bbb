/* A forest's members: their subsets of features, their response to drift, and their storage. */
#include "forest.h"

#include "kernel.h"

enum { FOREST_BYTES = 2048 }; /* the same on 32 and 64 bits */
_Static_assert(sizeof(forest) <= FOREST_BYTES && sizeof(member) == 64, "undercharged");

static uint32_t detectors_each(const eht_forest_config *config) {
    return config->drift.rises ? 1 + !!config->warning.rises : 0;
}

static bool is_sound(const eht_detector_config *config) {
    return !config->rises || (config->delta >= 1e-30 && config->delta <= 1 && config->alpha >= 0 &&
                              config->alpha <= 1);
}

static uint32_t count_trees(const eht_config *whole) {
    const eht_forest_config *config = &whole->forest;
    bool valid = config->n_trees <= EHT_MAX_TREES && config->poisson > 0 &&
                 config->poisson <= 100 && config->subset >= 0 && config->subset <= UINT16_MAX &&
                 is_sound(&config->drift) && is_sound(&config->warning);
    return valid ? config->n_trees * MAX(detectors_each(config), 1) : 0;
}

uint32_t forest_subset_size(const eht_forest_config *config, const schema *known) {
    uint32_t all = known->n_numbers + known->n_nominals;
    double size = config->subset_rule == EHT_SUBSET_SHARE        ? config->subset * all + 0.5
                  : config->subset_rule == EHT_SUBSET_ROOT       ? sqrt(all) + 1.5
                  : config->subset_rule == EHT_SUBSET_FLOOR_ROOT ? sqrt(all)
                                                                 : config->subset;
    return (uint32_t)MIN(MAX(size, 1), all);
}

/* A set of features, counted from the first nominal. */
typedef struct {
    uint32_t first, first_binary, count;
    uint64_t bits[(EHT_MAX_NUMBERS + EHT_MAX_NOMINALS + 63) / 64];
} feature_set;

static void include(feature_set *self, uint32_t index) {
    self->count += !(self->bits[index / 64] >> index % 64 & 1);
    self->bits[index / 64] |= 1ull << index % 64;
}

/* A binary feature has one value below a test on it, so a leaf there can learn nothing from it. */
static void include_binary_path(feature_set *self, const tree *owner, const leaf *parent,
                                const test *question) {
    if (question->feature >= self->first_binary) include(self, question->feature - self->first);
    for (uint32_t at = parent->line, place = parent->place, below;;) {
        while (place /= 2)
            if (owner->lines[at].features[place - 1] >= self->first_binary)
                include(self, owner->lines[at].features[place - 1] - self->first);
        if (!(below = at)) return;
        while (!place && at--) /* a line comes after the one that leads to it */
            for (uint32_t exit = 0; exit < LINE_EXITS; exit++)
                if (owner->lines[at].exits[exit] == below) place = LINE_EXITS + exit;
    }
}

uint32_t forest_pick_features(tree *owner, const leaf *parent, const test *question,
                              uint16_t *picked) {
    const eht_forest_config *config = &owner->rules->config->forest;
    const schema *known = &owner->rules->encoder->schema;
    uint32_t all = known->n_numbers + known->n_nominals, words = (all + 63) / 64, count = 0;
    uint32_t wanted = forest_subset_size(config, known);
    if (wanted == all) return 0;
    feature_set taken;
    taken.first = FIRST_NUMBER - known->n_nominals, taken.count = 0;
    taken.first_binary = FIRST_NUMBER + known->gaussian * LANES;
    memset(taken.bits, 0, words * sizeof *taken.bits);
    if (parent && config->avoid_path) include_binary_path(&taken, owner, parent, question);
    if (taken.count == all) return forest_pick_features(owner, NULL, NULL, picked);
    uint64_t barred[sizeof taken.bits / sizeof *taken.bits];
    memcpy(barred, taken.bits, words * sizeof *barred);
    for (uint32_t goal = MIN(taken.count + wanted, all); taken.count < goal;)
        include(&taken, random_below(&owner->random, all));
    for (uint32_t word = 0; word < words; word++)
        for (uint64_t bits = taken.bits[word] & ~barred[word]; bits; bits &= bits - 1)
            picked[count++] = (uint16_t)(taken.first + word * 64 + __builtin_ctzll(bits));
    return count;
}

void forest_review(eht_model *model, uint32_t index) {
    const eht_forest_config *config = &model->config.forest;
    forest *self = model->state;
    member *one = &self->members[index];
    one->rows += REVIEW_ROWS;
    one->right += REVIEW_ROWS - __builtin_popcount(one->errors);
    one->unreviewed = 0;
    if (!config->drift.rises) return;
    detector *drift = &self->detectors[index * detectors_each(config)];
    detector *warning = config->warning.rises ? drift + 1 : NULL;
    tree *front = &model->trees[index], *back = warning ? front + config->n_trees : NULL;
    bool warned = warning && detector_watch_bits(warning, &config->warning, one->errors);
    bool drifted = detector_watch_bits(drift, &config->drift, one->errors);
    if (warned) {
        detector_restart(warning);
        tree_clear(back);
        tree_plant(back);
    }
    if (!drifted) return;
    one->drifts++;
    one->rows = one->right = 0;
    detector_restart(drift);
    tree_clear(front);
    if (back && back->n_leaves) {
        tree emptied = *front;
        *front = *back, *back = emptied;
        detector_restart(warning);
    } else {
        tree_plant(front);
    }
}

static uint64_t state_bytes(const eht_config *whole, const schema *most) {
    const eht_forest_config *config = &whole->forest;
    (void)most;
    return heap_charge(FOREST_BYTES) + heap_charge(config->n_trees * sizeof(member)) +
           heap_charge(config->n_trees * detectors_each(config) * sizeof(detector));
}

static uint64_t fullest_leaf_bytes(const eht_config *config, const schema *most) {
    shape form = shape_of(most, NULL, 0);
    form.n_picked = (uint16_t)forest_subset_size(&config->forest, most);
    if (form.n_picked < most->n_numbers + most->n_nominals)
        form.gaussian = form.groups = (uint16_t)groups_for(MIN(form.n_picked, most->n_numbers));
    return leaf_bytes(&bayes_predictor, &form, most->n_classes);
}

static void tabulate_poisson(uint8_t *quantiles, double mean) {
    double terms[256] = {1}, total = 1, below = 1;
    for (int k = 1; k < 256; k++) total += terms[k] = terms[k - 1] * mean / k;
    for (int i = 0, k = 0; i < 1 << POISSON_BITS; quantiles[i++] = (uint8_t)k)
        while (below < total * (i + 0.5) / (1 << POISSON_BITS)) below += terms[++k];
}

static void start(eht_model *model) {
    const eht_forest_config *config = &model->config.forest;
    forest *self = model->state = heap_take(&model->memory, FOREST_BYTES);
    if (!self) return;
    self->members = heap_take(&model->memory, config->n_trees * sizeof(member));
    self->detectors =
        heap_take(&model->memory, config->n_trees * detectors_each(config) * sizeof(detector));
    if (model->memory.failed) return;
    self->n_threads = 1;
    tabulate_poisson(self->poisson, config->poisson);
    model->rules.pick_features = forest_pick_features;
    uint64_t seeds = config->seed;
    for (uint32_t i = 0; i < model->n_trees; i++) model->trees[i].random = random_next(&seeds);
    for (uint32_t i = 0; i < config->n_trees; i++) {
        self->members[i].random = random_next(&seeds);
        tree_plant(&model->trees[i]);
    }
}

static void stop(eht_model *model) {
    forest *self = model->state;
    if (!self) return;
    workers_stop(self->team);
    heap_release(&model->memory, self->members);
    heap_release(&model->memory, self->detectors);
    heap_release(&model->memory, self);
}

static void archive_forest(eht_model *model, archive *file) {
    const eht_forest_config *config = &model->config.forest;
    const schema *known = &model->encoder.schema;
    forest *self = model->state;
    archive_section(file, "FRST");
    archive_u32(file, &self->latest, MAX(known->n_classes, 1) - 1);
    for (uint32_t i = 0, each = detectors_each(config); i < config->n_trees; i++) {
        member *one = &self->members[i];
        archive_require(file, model->trees[i].n_leaves);
        archive_u64(file, &one->random);
        archive_u64(file, &one->drifts);
        archive_doubles(file, &one->rows, 1, 0, MOST_WEIGHT);
        archive_doubles(file, &one->right, 1, 0, one->rows);
        archive_u32(file, &one->errors, UINT32_MAX);
        archive_u32(file, &one->unreviewed, REVIEW_ROWS - 1);
        for (uint32_t j = 0; j < each; j++)
            detector_archive(&self->detectors[i * each + j], j ? &config->warning : &config->drift,
                             file);
    }
    uint32_t most_picked = forest_subset_size(config, known);
    for (const tree *one = model->trees; file->loading && one < model->trees + model->n_trees;
         one++)
        for (uint32_t i = 0; i < one->n_leaves; i++)
            archive_require(file, one->leaves[i].leaf->shape.n_picked <= most_picked);
}

static void explain(const eht_model *model, const leaf *reached, const float *row,
                    eht_reasons *reasons) {
    active_kernel->explain_bayes(model, reached, row, reasons);
}

const learner forest_learner = {
    .predictor = &bayes_predictor,
    .leaf_state = hoeffding_state,
    .tolerance = {.sample_period = 251, .eager_samples = 16, .ratio = 4, .shift = 8},
    .block_rows = 2048,
    .run = forest_run,
    .explain = explain,
    .count_trees = count_trees,
    .state_bytes = state_bytes,
    .leaf_bytes = fullest_leaf_bytes,
    .start = start,
    .stop = stop,
    .archive = archive_forest,
};

uint64_t eht_count_drifts(const eht_model *model) {
    uint64_t count = 0;
    for (uint32_t i = 0; model->learner == &forest_learner && i < model->config.forest.n_trees; i++)
        count += ((const forest *)model->state)->members[i].drifts;
    return count;
}
