#include "leaf.h"

#include "kernel.h"

/* A gauge that narrows this much had been misled by a spike. */
#define GLITCH_FACTOR 1024
#define GLITCH_LIMIT 8.0f
#define MOST_SQUARES 1e37f

static uint32_t picked_bytes(const shape *form) { return (form->n_picked * 2u + 31) / 32 * 32; }

static leaf layout(const predictor *kind, const shape *form) {
    leaf self = {.shape = *form, .annex = sizeof(leaf) + picked_bytes(form)};
    self.first_entry = self.annex + kind->annex_bytes;
    uint32_t counter_groups = form->groups - form->gaussian + form->category_groups;
    self.entry_annex = sizeof(class_entry) + form->gaussian * sizeof(gaussians) +
                       counter_groups * LANES * sizeof(float);
    self.entry_bytes = self.entry_annex + (kind->annex_bytes ? kind->entry_annex_bytes(form) : 0);
    return self;
}

static uint32_t count_below(const uint16_t *ascending, uint32_t count, uint32_t limit) {
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = (low + count) / 2;
        if (ascending[middle] < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

shape shape_of(const schema *known, const uint16_t *picked, uint32_t n_picked) {
    shape form = {known->n_numbers, known->n_nominals, known->gaussian, known->groups, 0, n_picked};
    if (n_picked) {
        uint32_t n_gaussian = count_below(picked, n_picked, FIRST_NUMBER + known->gaussian * LANES);
        form.n_nominals = count_below(picked, n_picked, FIRST_NUMBER);
        form.n_numbers = n_picked - form.n_nominals;
        form.gaussian = groups_for(n_gaussian - form.n_nominals);
        form.groups = groups_for(form.n_numbers);
    }
    if (form.n_nominals) form.category_groups = padded_groups(known->n_categories);
    return form;
}

uint64_t leaf_bytes(const predictor *kind, const shape *form, uint32_t n_classes) {
    leaf sizes = layout(kind, form);
    return sizes.first_entry + (uint64_t)n_classes * sizes.entry_bytes;
}

leaf *leaf_new(heap *memory, const predictor *kind, const shape *form, const uint16_t *picked,
               uint32_t n_classes) {
    leaf *self = heap_take(memory, leaf_bytes(kind, form, n_classes));
    if (!self) return NULL;
    *self = layout(kind, form);
    if (form->n_picked) memcpy(leaf_picked(self), picked, form->n_picked * 2u);
    return self;
}

bool leaf_place(const leaf *self, uint32_t feature, int32_t *place) {
    *place = (int32_t)feature - FIRST_NUMBER;
    if (!self->shape.n_picked) return true;
    uint32_t at = count_below(leaf_picked(self), self->shape.n_picked, feature);
    *place = (int32_t)at - self->shape.n_nominals;
    return at < self->shape.n_picked && leaf_picked(self)[at] == feature;
}

class_entry *leaf_find(const leaf *self, uint32_t label) {
    for (uint32_t i = 0; i < self->n_classes; i++)
        if (leaf_entry(self, i)->label == label) return leaf_entry(self, i);
    return NULL;
}

class_entry *leaf_entry_for(leaf *self, uint32_t label) {
    class_entry *entry = leaf_find(self, label);
    if (entry) return entry;
    entry = leaf_entry(self, self->n_classes++);
    entry->label = (uint16_t)label;
    for (uint32_t group = 0; group < self->shape.gaussian; group++) {
        for (uint32_t i = 0; i < LANES; i++) {
            entry_gaussians(entry)[group].low[i] = FAR;
            entry_gaussians(entry)[group].high[i] = -FAR;
        }
    }
    return entry;
}

typedef struct {
    float weight, mean, squares, low, high;
} moments;

static moments moments_of(const leaf *self, const class_entry *entry, uint32_t lane) {
    if (lane < self->shape.gaussian * LANES) {
        const gaussians *group = entry_gaussians(entry) + lane / LANES;
        uint32_t i = lane % LANES;
        return (moments){group->weight[i], group->mean[i], group->squares[i], group->low[i],
                         group->high[i]};
    }
    float ones = entry_counters(entry, self->shape.gaussian)[lane - self->shape.gaussian * LANES];
    float zeros = MAX(entry->mass - ones, 0), mean = ones / entry->mass;
    return (moments){entry->mass, mean, zeros * mean, zeros > 0 ? 0 : 1, ones > 0 ? 1 : 0};
}

/* Repeated shrinking would end in denormals. */
static float unless_tiny(float value) { return fabsf(value) < 0x1p-60f ? 0 : value; }

static bool same_features(const leaf *self, const leaf *other) {
    return self->shape.n_picked == other->shape.n_picked &&
           !memcmp(leaf_picked(self), leaf_picked(other), self->shape.n_picked * 2u);
}

void leaf_absorb(leaf *self, class_entry *entry, const leaf *donor, const class_entry *gift,
                 float share) {
    if (!(gift->mass * share > 0x1p-40f) || !same_features(self, donor)) return;
    uint32_t gaussian_lanes = self->shape.gaussian * LANES;
    for (uint32_t lane = 0; lane < MIN(gaussian_lanes, donor->shape.n_numbers); lane++) {
        moments added = moments_of(donor, gift, lane);
        float weight = unless_tiny(added.weight * share);
        if (weight == 0) continue;
        gaussians *group = entry_gaussians(entry) + lane / LANES;
        uint32_t i = lane % LANES;
        float distance = added.mean - group->mean[i];
        float step = distance * (weight / (group->weight[i] + weight));
        float squares = added.squares * share + group->weight[i] * distance * step;
        group->squares[i] = unless_tiny(MIN(group->squares[i] + squares, MOST_SQUARES));
        group->mean[i] = unless_tiny(group->mean[i] + step);
        group->weight[i] += weight;
        group->low[i] = MIN(group->low[i], added.low);
        group->high[i] = MAX(group->high[i], added.high);
    }
    float *counters = entry_counters(entry, self->shape.gaussian);
    const float *added = entry_counters(gift, donor->shape.gaussian);
    for (uint32_t lane = gaussian_lanes; lane < donor->shape.n_numbers; lane++)
        counters[lane - gaussian_lanes] +=
            unless_tiny(added[lane - donor->shape.gaussian * LANES] * share);
    counters = entry_categories(entry, &self->shape);
    added = entry_categories(gift, &donor->shape);
    for (uint32_t i = 0; i < donor->shape.category_groups * LANES; i++)
        counters[i] += unless_tiny(added[i] * share);
    entry->mass += gift->mass * share;
}

void leaf_take_over(leaf *self, const leaf *old) {
    self->until_attempt = old->until_attempt;
    self->bayes_lead = old->bayes_lead;
    self->born = old->born;
    self->attempted = old->attempted;
    for (uint32_t index = 0; index < old->n_classes; index++) {
        const class_entry *source = leaf_entry(old, index);
        class_entry *entry = leaf_entry_for(self, source->label);
        *entry = *source;
        entry->mass = 0;
        leaf_absorb(self, entry, old, source, 1);
        if (entry->mass == 0) entry->seen = 0;
    }
}

void leaf_halve(const leaf *self, class_entry *entry) {
    const shape *form = &self->shape;
    for (uint32_t lane = 0; lane < form->gaussian * LANES; lane++) {
        gaussians *group = entry_gaussians(entry) + lane / LANES;
        uint32_t i = lane % LANES;
        group->weight[i] = unless_tiny(group->weight[i] / 2);
        group->squares[i] = unless_tiny(group->squares[i] / 2);
        group->mean[i] = unless_tiny(group->mean[i]);
    }
    float *end = entry_categories(entry, form) + form->category_groups * LANES;
    for (float *counter = entry_counters(entry, form->gaussian); counter < end; counter++)
        *counter = unless_tiny(*counter / 2);
    entry->mass /= 2;
    entry->rows_since_halving = 0;
}

bool leaf_rescale(leaf *self, const rescaling *change) {
    int32_t lane;
    if (!leaf_place(self, FIRST_NUMBER + change->lane, &lane)) return false;
    bool changed = false;
    float limit = change->factor > GLITCH_FACTOR ? GLITCH_LIMIT : FAR;
    for (uint32_t index = 0; index < self->n_classes; index++) {
        gaussians *group = entry_gaussians(leaf_entry(self, index)) + lane / LANES;
        uint32_t i = (uint32_t)lane % LANES;
        if (group->weight[i] == 0) continue;
        changed = true;
        double squares = group->squares[i] * change->factor * change->factor;
        double most = MIN((double)group->weight[i] * limit * limit, MOST_SQUARES);
        group->squares[i] = unless_tiny((float)MIN(squares, most));
        group->mean[i] = CLAMP(rescaled(change, group->mean[i]), -limit, limit);
        if (group->low[i] > group->high[i]) continue;
        group->low[i] = CLAMP(rescaled(change, group->low[i]), -limit, limit);
        group->high[i] = CLAMP(rescaled(change, group->high[i]), -limit, limit);
    }
    return changed;
}

void leaf_refresh(leaf *self, const predictor *kind) {
    self->majority = 0;
    for (uint32_t index = 0; index < self->n_classes; index++) {
        class_entry *entry = leaf_entry(self, index);
        if (entry->weight > leaf_entry(self, self->majority)->weight) self->majority = index;
        if (kind->variance_prior) active_kernel->refresh(kind, entry, self->shape.gaussian);
    }
}

void leaf_archive_entry(const leaf *self, class_entry *entry, const schema *known, archive *file) {
    const shape *form = &self->shape;
    const float most_mass = 0x1p60f;
    archive_doubles(file, &entry->weight, 1, 0, MOST_WEIGHT);
    archive_doubles(file, &entry->seen, 1, 0, MOST_WEIGHT);
    archive_floats(file, &entry->mass, 1, 0, most_mass);
    archive_floats(file, &entry->recent, 1, 0, (float)MOST_WEIGHT);
    archive_u16(file, &entry->rows_since_halving, HALVING_ROWS - 1);
    uint32_t gaussian_lanes = MIN(form->gaussian * LANES, form->n_numbers);
    for (uint32_t lane = 0; lane < gaussian_lanes; lane += LANES) {
        gaussians *group = entry_gaussians(entry) + lane / LANES;
        uint32_t count = MIN(LANES, gaussian_lanes - lane);
        archive_floats(file, group->weight, count, 0, most_mass);
        archive_floats(file, group->mean, count, -2 * FAR, 2 * FAR);
        archive_floats(file, group->squares, count, 0, 4 * MOST_SQUARES);
        archive_floats(file, group->low, count, -2 * FAR, 2 * FAR);
        archive_floats(file, group->high, count, -2 * FAR, 2 * FAR);
    }
    archive_floats(file, entry_counters(entry, form->gaussian), form->n_numbers - gaussian_lanes, 0,
                   most_mass);
    archive_floats(file, entry_categories(entry, form), form->n_nominals ? known->n_categories : 0,
                   0, most_mass);
}

/* Reads or writes what fixes a leaf's size, and makes the leaf when loading. */
static leaf *archive_frame(leaf *self, heap *memory, const predictor *kind, const schema *known,
                           archive *file, uint16_t *n_classes) {
    uint16_t n_picked = self ? self->shape.n_picked : 0;
    archive_u16(file, n_classes, known->n_classes);
    archive_u16(file, &n_picked, known->n_numbers + known->n_nominals);
    uint16_t *picked = self ? leaf_picked(self) : heap_take(memory, n_picked * 2u);
    if (memory->failed) return NULL;
    for (uint32_t i = 0, least = FIRST_NUMBER - known->n_nominals; i < n_picked; i++) {
        archive_u16(file, &picked[i], FIRST_NUMBER + known->n_numbers - 1);
        archive_require(file, picked[i] >= least);
        least = picked[i] + 1u;
    }
    if (self) return self;
    /* Each feature takes at least a float a class, so a short file cannot claim much memory. */
    uint64_t n_features = n_picked ? n_picked : known->n_numbers;
    if (archive_require(file, 4 * n_features * *n_classes <= file->capacity - file->position)) {
        shape form = shape_of(known, picked, n_picked);
        self = leaf_new(memory, kind, &form, picked, *n_classes);
    }
    heap_release(memory, picked);
    return self;
}

leaf *leaf_archive(leaf *self, heap *memory, const predictor *kind, const schema *known,
                   archive *file) {
    uint16_t n_classes = self ? self->n_classes : 0;
    self = archive_frame(self, memory, kind, known, file, &n_classes);
    if (!self) return NULL;
    archive_doubles(file, &self->until_attempt, 1, -MOST_WEIGHT, MOST_WEIGHT);
    archive_doubles(file, &self->born, 1, 0, MOST_WEIGHT);
    archive_doubles(file, &self->attempted, 1, 0, MOST_WEIGHT);
    archive_floats(file, &self->bayes_lead, 1, (float)-MOST_WEIGHT, (float)MOST_WEIGHT);
    for (uint32_t index = 0; index < n_classes && !file->damaged; index++) {
        uint16_t label = leaf_entry(self, index)->label;
        archive_u16(file, &label, known->n_classes - 1);
        if (archive_require(file, !file->loading || !leaf_find(self, label)))
            leaf_archive_entry(self, leaf_entry_for(self, label), known, file);
    }
    if (kind->archive) kind->archive(self, known, file);
    if (file->loading) leaf_refresh(self, kind);
    return self;
}
