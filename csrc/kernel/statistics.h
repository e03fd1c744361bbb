/* Learning one row at a leaf, and the likelihood of a row under a class's statistics.
 *
 * `form` is passed by value so that callers can fix its fields and have the loops unrolled. */

#define CATEGORY_PRIOR 0.25f /* rows credited to every value of a nominal */

INLINE void cache_precision(const predictor *kind, gaussians *group, vf weight, vf squares) {
    vf spread =
        v_add(v_mul_add(weight, v_set(kind->variance_floor), v_set(kind->variance_prior)), squares);
    vf scaled = v_mul_add(weight, v_set(LOG2_E),
                          v_set(kind->variance_prior * LOG2_E / kind->unknown_variance));
    vf precision = v_div(scaled, spread);
    v_store(group->precision, precision);
    v_store(group->log_precision, v_rough_log2(precision));
}

static void refresh(const predictor *kind, class_entry *entry, uint32_t gaussian_groups) {
    entry->log_weight = rough_log2_of((float)entry->weight);
    for (gaussians *group = entry_gaussians(entry); gaussian_groups--; group++)
        cache_precision(kind, group, v_load(group->weight), v_load(group->squares));
}

/* Welford's update. With a `reach`, a value counts as no further than that from its class's mean,
 * so that one spike does not blur the class for good. */
INLINE void observe_group(const predictor *kind, gaussians *group, vf x, vf row_weight,
                          float reach) {
    vmask present = v_present(x);
    vf mean = v_load(group->mean), before = v_load(group->weight);
    vf distance = v_sub(x, mean);
    if (reach) {
        vmask spike = v_both(v_less(v_set(reach), v_abs(distance)), v_less(v_zero(), before));
        if (UNLIKELY(v_any(spike))) {
            distance = v_select(spike, v_clamp(distance, -reach, reach), distance);
            x = v_select(spike, v_add(mean, distance), x);
        }
    }
    distance = v_keep(present, distance);
    vf step = v_mul(distance, v_div(row_weight, v_add(before, row_weight)));
    vf weight = v_add(before, v_keep(present, row_weight));
    vf squares = v_mul_add(v_mul(before, distance), step, v_load(group->squares));
    v_store(group->weight, weight);
    v_store(group->mean, v_add(mean, step));
    v_store(group->squares, squares);
    v_store(group->low, v_min(x, v_load(group->low)));
    v_store(group->high, v_max(x, v_load(group->high)));
    if (kind) cache_precision(kind, group, weight, squares);
}

/* `kind` is NULL if the leaves have no naive Bayes, and so need no caches. */
INLINE void observe(const predictor *kind, shape form, class_entry *entry, const float *row,
                    float weight, float reach) {
    vf row_weight = v_set(weight);
    entry->weight += weight;
    entry->seen += weight;
    entry->mass += weight;
    entry->recent += weight;
    if (kind) entry->log_weight = rough_log2_of((float)entry->weight);
    for (size_t group = 0; group < form.gaussian; group++)
        observe_group(kind, entry_gaussians(entry) + group, v_load(row + group * LANES), row_weight,
                      reach);
    float *counters = entry_counters(entry, form.gaussian);
    for (size_t group = form.gaussian; group < form.groups; group++, counters += LANES) {
        vf x = v_max(v_load(row + group * LANES), v_zero());
        v_store(counters, v_mul_add(x, row_weight, v_load(counters)));
    }
    for (ptrdiff_t j = 1; j <= form.n_nominals; j++)
        if (row[-j] >= 0) counters[(int32_t)row[-j]] += weight;
}

/* What follows a row that brought a new class, or ended a grace or halving period. */
static bool tend_leaf(tree *self, uint32_t index, class_entry *entry) {
    leaf *reached = self->leaves[index].leaf;
    if (entry->rows_since_halving == HALVING_ROWS) {
        leaf_halve(reached, entry);
        leaf_refresh(reached, self->rules->predictor);
    }
    bool changed = reached->until_attempt <= 0 && growth_attempt(self, index);
    return prune_to(self, self->max_bytes) || changed;
}

/* Learns a row into entry `k` of a leaf; k == n_classes starts a new entry. True if rows must be
 * routed again, or memory ran out. */
INLINE bool learn_at_leaf(tree *self, const predictor *kind, shape form, uint32_t index, uint32_t k,
                          const float *row, const step *taught, float reach) {
    leaf *reached = self->leaves[index].leaf;
    bool new_class = k == reached->n_classes;
    if (UNLIKELY(new_class)) {
        if (!tree_add_class(self, index, taught->label)) return true;
        reached = self->leaves[index].leaf;
    }
    class_entry *entry = leaf_entry(reached, k);
    float weight = taught->weight;
    observe(kind, form, entry, row, weight, reach);
    uint32_t majority = reached->majority;
    double most = leaf_entry(reached, majority)->weight;
    if (UNLIKELY((entry->weight >= most) & (k != majority)) &&
        (entry->weight > most || k < majority))
        reached->majority = (uint16_t)k;
    self->weight += weight;
    reached->until_attempt -= weight;
    if (UNLIKELY((++entry->rows_since_halving == HALVING_ROWS) | (reached->until_attempt <= 0) |
                 new_class))
        return tend_leaf(self, index, entry);
    return false;
}

/* Likelihoods are in half-bits, 2 log2 p, less a constant that all classes share. */

INLINE vf gaussian_likelihood(const gaussians *group, vf x) {
    vf distance = v_sub(x, v_load(group->mean));
    distance = v_mul(v_mul(distance, distance), v_load(group->precision));
    return v_keep(v_present(x), v_sub(v_load(group->log_precision), distance));
}

/* Laplace's rule: P(1) = ones * scale + offset + 1. Its floor keeps products from underflowing. */
typedef struct {
    vf scale, offset;
} laplace;

INLINE laplace laplace_for(const class_entry *entry) {
    float pseudo = MAX(entry->mass * 0x1p-15f, 1), scale = 1 / (entry->mass + 2 * pseudo);
    return (laplace){v_set(scale), v_set(pseudo * scale - 1)};
}

/* |P(1) - 1 + x| is P(x), and a missing x gives 1. */
INLINE vf binary_probability(laplace rule, const float *ones, vf x) {
    return v_min(v_abs(v_add(v_mul_add(v_load(ones), rule.scale, rule.offset), x)), v_set(1));
}

enum { FACTORS_PER_LOG = 6 };

INLINE vf add_counted(vf sum, laplace rule, const float *ones, const float *row, size_t groups) {
    for (size_t at = 0; at < groups * LANES;) {
        vf product = v_set(1);
        for (size_t end = MIN(at + FACTORS_PER_LOG * LANES, groups * LANES); at < end; at += LANES)
            product = v_mul(product, binary_probability(rule, ones + at, v_load(row + at)));
        sum = v_mul_add(v_rough_log2(product), v_set(2), sum);
    }
    return sum;
}

/* A category's probability is count * scale + base, floored as above. */
typedef struct {
    float scale, base;
} smoothing;

INLINE smoothing smoothing_for(const class_entry *entry) {
    float scale = 1 / (entry->mass + 1);
    return (smoothing){scale, MAX(CATEGORY_PRIOR * scale, 0x1p-18f)};
}

/* A row's categories, readied once for all classes. Where there are few categories to a nominal,
 * they are spread out as 1s among NaNs and scored as binary features are. */
typedef struct {
    uint32_t count; /* of `numbers`; 0 if spread */
    uint32_t groups;
    union {
        uint16_t numbers[EHT_MAX_NOMINALS];
        float spread[32 * LANES];
    };
} choices;

INLINE void read_choices(shape form, const float *row, choices *chosen) {
    uint32_t count = chosen->count = chosen->groups = 0;
    if (!form.n_nominals) return;
    bool spread = form.category_groups < MIN(form.n_nominals, 32);
    chosen->groups = spread ? form.category_groups : 0;
    for (size_t group = 0; group < chosen->groups; group++)
        v_store(chosen->spread + group * LANES, v_set(NAN));
    for (ptrdiff_t j = 1; j <= form.n_nominals; j++) {
        if (!(row[-j] >= 0)) continue;
        if (spread)
            chosen->spread[(int32_t)row[-j]] = 1;
        else
            chosen->numbers[count++] = (uint16_t)row[-j];
    }
    chosen->count = count;
}

/* Its lanes sum to the row's likelihood under a class. */
INLINE vf likelihood(shape form, const class_entry *entry, const float *row,
                     const choices *chosen) {
    vf sum = form.gaussian ? gaussian_likelihood(entry_gaussians(entry), v_load(row)) : v_zero();
    for (size_t group = 1; group < form.gaussian; group++)
        sum = v_add(
            sum, gaussian_likelihood(entry_gaussians(entry) + group, v_load(row + group * LANES)));
    const float *counters = entry_counters(entry, form.gaussian);
    if (form.groups > form.gaussian)
        sum = add_counted(sum, laplace_for(entry), counters, row + form.gaussian * LANES,
                          form.groups - form.gaussian);
    if (!form.n_nominals) return sum;
    counters += (form.groups - form.gaussian) * LANES;
    smoothing rule = smoothing_for(entry);
    if (chosen->groups)
        return add_counted(sum, (laplace){v_set(rule.scale), v_set(rule.base - 1)}, counters,
                           chosen->spread, chosen->groups);
    for (uint32_t i = 0; i < chosen->count;) {
        float product = 1;
        for (uint32_t end = MIN(i + FACTORS_PER_LOG, chosen->count); i < end; i++)
            product *= counters[chosen->numbers[i]] * rule.scale + rule.base;
        sum = v_mul_add(v_rough_log2(v_set(product)), v_set(2.0f / LANES), sum);
    }
    return sum;
}
