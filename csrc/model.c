/* A model's life: making it, extending its schema, sharing out its budget, storing it. */
#include "model.h"

#include "prune.h"

/* Fixed charges, so that budgets mean the same on 32 and 64 bits. */
enum { MODEL_BYTES = 512, TREE_BYTES = 96 };
_Static_assert(sizeof(eht_model) <= MODEL_BYTES && sizeof(tree) <= TREE_BYTES, "undercharged");

/* Each category costs every leaf a counter a class, so a small tree admits fewer. */
enum { BYTES_PER_CATEGORY = 1024, LEAST_CATEGORY_LIMIT = 64 };

static const learner *const LEARNERS[] = {
    [EHT_LMHT] = &lmht_learner,
    [EHT_GAHT] = &gaht_learner,
    [EHT_FOREST] = &forest_learner,
    [EHT_COMPACT] = &compact_learner,
};

const char *eht_status_text(eht_status status) {
    switch (status) {
    case EHT_OK: return "no error";
    case EHT_BAD_ARGUMENT: return "an argument is out of range";
    case EHT_BAD_WEIGHT: return "a row's weight must be 0, or from 1e-9 to 1e12";
    case EHT_TOO_MANY_CLASSES: return "a model holds at most 256 classes";
    case EHT_TOO_MANY_FEATURES:
        return "a model holds at most 60,000 numeric and 4,096 nominal features";
    case EHT_OVER_BUDGET: return "max_bytes is too small";
    case EHT_DAMAGED: return "the stored model is damaged";
    case EHT_NO_MEMORY: return "the system is out of memory";
    }
    return "unknown status";
}

static uint32_t count_trees(const eht_config *config) {
    const learner *kind = LEARNERS[config->kind];
    return kind->count_trees ? kind->count_trees(config) : 1;
}

static uint64_t shared_bytes(const eht_config *config, const schema *known) {
    const learner *kind = LEARNERS[config->kind];
    return MODEL_BYTES + count_trees(config) * TREE_BYTES +
           (kind->state_bytes ? kind->state_bytes(config, known) : 0);
}

static uint32_t category_limit(const eht_config *config, uint32_t n_nominals) {
    uint64_t affordable = config->max_bytes / count_trees(config) / BYTES_PER_CATEGORY;
    return (uint32_t)MIN(CLAMP(affordable, LEAST_CATEGORY_LIMIT, MAX_CATEGORIES),
                         n_nominals * MAX_VALUES);
}

static uint64_t fullest_bytes(const eht_config *config, schema most) {
    const learner *kind = LEARNERS[config->kind];
    most.n_categories = category_limit(config, most.n_nominals);
    most.gaussian = most.groups = padded_groups(most.n_numbers);
    most.n_classes = MAX(most.n_classes, 2);
    shape form = shape_of(&most, NULL, 0);
    uint64_t full_leaf = kind->leaf_bytes ? kind->leaf_bytes(config, &most)
                                          : leaf_bytes(kind->predictor, &form, most.n_classes);
    return shared_bytes(config, &most) + encoder_bytes(&most) +
           count_trees(config) * (tree_least_bytes() + heap_charge(full_leaf));
}

uint64_t model_least_bytes(const eht_config *config, schema most) {
    /* A larger budget admits more categories, which may in turn need more. */
    eht_config tried = *config;
    uint64_t needed;
    while ((needed = fullest_bytes(&tried, most)) > tried.max_bytes) tried.max_bytes = needed;
    return needed;
}

static void share_budget(eht_model *self) {
    uint64_t shared =
        shared_bytes(&self->config, &self->encoder.schema) + self->encoder.memory.held;
    uint64_t rest = self->config.max_bytes - MIN(shared, self->config.max_bytes);
    for (uint32_t i = 0; i < self->n_trees; i++) self->trees[i].max_bytes = rest / self->n_trees;
}

bool model_failed(const eht_model *self) {
    bool failed = self->memory.failed || self->encoder.memory.failed;
    for (uint32_t i = 0; i < self->n_trees; i++) failed |= self->trees[i].memory.failed;
    return failed;
}

static bool is_valid(const eht_config *config) {
    return (size_t)config->kind < sizeof LEARNERS / sizeof *LEARNERS && LEARNERS[config->kind] &&
           config->grace_period > 0 && config->grace_period <= 1e18 && config->delta >= 1e-30 &&
           config->delta < 1 && config->tau >= 0 && config->max_bytes <= 1ull << 53 &&
           count_trees(config);
}

eht_status eht_create(const eht_config *config, eht_model **model, uint64_t *needed) {
    if (!is_valid(config)) return EHT_BAD_ARGUMENT;
    *needed = model_least_bytes(config, (schema){.n_numbers = 1});
    if (config->max_bytes < *needed) return EHT_OVER_BUDGET;
    eht_model *self = calloc(1, sizeof *self + count_trees(config) * sizeof(tree));
    if (!self) return EHT_NO_MEMORY;
    self->config = *config;
    self->learner = LEARNERS[config->kind];
    self->rules = (tree_rules){&self->config, &self->encoder, self->learner->predictor,
                               self->learner->leaf_state, NULL};
    self->trees = (tree *)(self + 1);
    self->n_trees = count_trees(config);
    for (uint32_t i = 0; i < self->n_trees; i++) self->trees[i].rules = &self->rules;
    encoder_expect_change(&self->encoder);
    share_budget(self);
    if (self->learner->start)
        self->learner->start(self);
    else
        tree_plant(self->trees);
    if (model_failed(self)) {
        eht_free(self);
        return EHT_NO_MEMORY;
    }
    *model = self;
    return EHT_OK;
}

void eht_free(eht_model *self) {
    if (!self) return;
    if (self->learner->stop) self->learner->stop(self);
    for (uint32_t i = 0; i < self->n_trees; i++) tree_clear(&self->trees[i]);
    encoder_free(&self->encoder);
    free(self);
}

bool model_wants_category(const eht_model *self, uint32_t nominal, double key) {
    const schema *known = &self->encoder.schema;
    return categories_deserves(&self->encoder.categories, nominal, key) &&
           known->n_categories < category_limit(&self->config, known->n_nominals);
}

static bool has_gaps(const eht_model *self, const binding *bound, const double *row) {
    const encoder *from = &self->encoder;
    for (uint32_t lane = 0; lane < from->schema.n_numbers; lane++) {
        double encoded = (row[bound->sources[lane]] - from->origin[lane]) * from->scale[lane];
        if (!isfinite((float)encoded + bound->nudges[lane])) return true;
    }
    return false;
}

void model_admit(eht_model *self, binding *bound, const double *row, int32_t *label) {
    encoder *from = &self->encoder;
    schema old = from->schema, *known = &from->schema;
    if (*label < 0) {
        *label = (int32_t)known->n_classes++;
        encoder_expect_change(from);
    }
    encoder_admit_features(from, bound, row, !self->rows_learned);
    if (from->memory.failed) return;
    known->gaps |= has_gaps(self, bound, row);
    for (uint32_t nominal = 0; nominal < known->n_nominals && !from->memory.failed; nominal++) {
        double key = nominal_key(binding_nominal(bound, nominal), row);
        if (isnan(key) || categories_find(&from->categories, nominal, key) != NO_CATEGORY ||
            !model_wants_category(self, nominal, key))
            continue;
        categories_add(&from->categories, &from->memory, known->n_nominals,
                       (category){key, nominal, 0});
        known->n_categories = from->categories.count;
    }
    if (from->memory.failed) return;
    share_budget(self);
    shape before = shape_of(&old, NULL, 0), after = shape_of(known, NULL, 0);
    for (uint32_t i = 0; i < self->n_trees; i++) {
        if (memcmp(&before, &after, sizeof before)) tree_reshape(&self->trees[i], &old);
        prune_to(&self->trees[i], self->trees[i].max_bytes);
    }
    if (self->learner->reshape) self->learner->reshape(self, &old);
}

void model_rescale(eht_model *self) {
    enum { AT_ONCE = 64 };
    const schema *known = &self->encoder.schema;
    uint32_t n_lanes = MIN(known->n_numbers, known->gaussian * LANES);
    for (uint32_t lane = 0; lane < n_lanes;) {
        rescaling changes[AT_ONCE];
        uint32_t count = 0;
        for (; lane < n_lanes && count < AT_ONCE; lane++)
            count +=
                encoder_rescale(&self->encoder, lane, &self->learner->tolerance, &changes[count]);
        for (uint32_t i = 0; count && i < self->n_trees; i++)
            tree_rescale(&self->trees[i], changes, count);
        if (self->learner->rescale) self->learner->rescale(self, changes, count);
    }
}

static void archive_model(eht_model *self, archive *file) {
    archive_section(file, "ROWS");
    archive_u64(file, &self->rows_learned);
    encoder_archive(&self->encoder, file);
    if (model_failed(self) ||
        !archive_require(file, self->encoder.until_sample &&
                                   model_least_bytes(&self->config, self->encoder.schema) <=
                                       self->config.max_bytes))
        return;
    if (file->loading) share_budget(self);
    for (uint32_t i = 0; i < self->n_trees && !file->damaged; i++) {
        tree_archive(&self->trees[i], file);
        archive_require(file, self->trees[i].memory.held <= self->trees[i].max_bytes);
    }
    /* The first tree always stands; a learner with more checks the others. */
    if (archive_require(file, self->trees->n_leaves) && self->learner->archive)
        self->learner->archive(self, file);
}

eht_status eht_save(eht_model *self, uint8_t *buffer, size_t capacity, size_t *length) {
    archive file = {.bytes = buffer, .capacity = capacity};
    if (!model_failed(self)) archive_model(self, &file);
    *length = file.position;
    return model_failed(self) ? EHT_NO_MEMORY : EHT_OK;
}

eht_status eht_load(const eht_config *config, const uint8_t *buffer, size_t length,
                    eht_model **model) {
    eht_model *self;
    uint64_t needed;
    eht_status status = eht_create(config, &self, &needed);
    if (status) return status == EHT_NO_MEMORY ? status : EHT_DAMAGED;
    archive file = {.bytes = (uint8_t *)buffer, .capacity = length, .loading = true};
    archive_model(self, &file);
    archive_require(&file, file.position == length);
    status = model_failed(self) ? EHT_NO_MEMORY : file.damaged ? EHT_DAMAGED : EHT_OK;
    if (status)
        eht_free(self);
    else
        *model = self;
    return status;
}

void eht_summarize(const eht_model *self, eht_summary *summary) {
    const schema *known = &self->encoder.schema;
    uint64_t bytes = MODEL_BYTES + self->memory.held + self->encoder.memory.held;
    for (uint32_t i = 0; i < self->n_trees; i++) bytes += TREE_BYTES + self->trees[i].memory.held;
    *summary = (eht_summary){bytes,
                             self->rows_learned,
                             known->n_numbers,
                             known->n_nominals,
                             known->n_categories,
                             known->n_classes,
                             self->n_trees};
}
