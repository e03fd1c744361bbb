/* Learning one row at a leaf, and the likelihood of a row under a class's statistics.
 *
 * `form` is passed by value so that callers can fix its fields and have the loops unrolled. */

#define CATEGORY_PRIOR 0.25f /* rows credited to every value of a nominal */

/* A row's categories, readied once for all classes. Where there are few categories to a nominal,
 * they are spread over vectors, as binary features are. */
typedef struct {
    size_t count;  /* of `numbers`; 0 if spread */
    size_t groups; /* of `others`; 0 unless spread */
    union {
        uint16_t numbers[EHT_MAX_NOMINALS];
        float others[32 * LANES]; /* 0 for the row's categories, 1 for the rest */
    };
} choices;

INLINE void read_choices(shape form, const float *row, choices *chosen) {
    size_t count = chosen->count = chosen->groups = 0;
    if (!form.n_nominals) return;
    const float *nominal = row - form.n_nominals;
    if (form.category_groups < MIN(form.n_nominals, 32)) {
        chosen->groups = form.category_groups;
        for (size_t at = 0; at < form.category_groups * LANES; at += LANES)
            v_store(chosen->others + at, v_set(1));
        do
            if (!UNLIKELY(isnan(*nominal))) chosen->others[(ptrdiff_t)*nominal] = 0;
        while (++nominal < row);
    } else {
        do
            if (!UNLIKELY(isnan(*nominal))) chosen->numbers[count++] = (uint16_t)(int32_t)*nominal;
        while (++nominal < row);
    }
    chosen->count = count;
}

INLINE vf chosen_lanes(const choices *chosen, size_t at) {
    return v_sub(v_set(1), v_load(chosen->others + at));
}

INLINE void add_to_chosen(const choices *chosen, float *by_category, float amount) {
    const size_t count = chosen->count, lanes = chosen->groups * LANES;
    for (size_t i = 0; i < count; i++) by_category[chosen->numbers[i]] += amount;
    for (size_t at = 0; at < lanes; at += LANES)
        v_store(by_category + at,
                v_mul_add(v_set(amount), chosen_lanes(chosen, at), v_load(by_category + at)));
}

INLINE void cache_precision(const predictor *kind, gaussians *group, vf weight, vf squares) {
    vf spread =
        v_add(v_mul_add(weight, v_set(kind->variance_floor), v_set(kind->variance_prior)), squares);
    vf scaled = v_mul_add(weight, v_set(LOG2_E),
                          v_set(kind->variance_prior * LOG2_E / kind->unknown_variance));
    vf precision = v_div(scaled, spread);
    v_store(group->precision, precision);
    v_store(group->log_precision, v_crude_log2(precision, 1));
}

static void refresh(const predictor *kind, class_entry *entry, uint32_t gaussian_groups) {
    entry->log_weight = crude_log2((float)entry->weight);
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
                    const choices *chosen, float weight, float reach) {
    vf row_weight = v_set(weight);
    entry->weight += weight;
    entry->seen += weight;
    entry->mass += weight;
    entry->recent += weight;
    if (kind) entry->log_weight = crude_log2((float)entry->weight);
    for (size_t group = 0; group < form.gaussian; group++)
        observe_group(kind, entry_gaussians(entry) + group, v_load(row + group * LANES), row_weight,
                      reach);
    float *counters = entry_counters(entry, form.gaussian);
    for (size_t group = form.gaussian; group < form.groups; group++, counters += LANES) {
        vf x = v_max(v_load(row + group * LANES), v_zero());
        v_store(counters, v_mul_add(x, row_weight, v_load(counters)));
    }
    if (form.n_nominals) add_to_chosen(chosen, counters, weight);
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

/* Where a leaf's entries lie, read once: a vector store may alias anything, so the compiler would
 * read the leaf again after each. */
typedef struct {
    leaf *leaf;
    char *first;
    size_t stride, count, majority;
} entries;

INLINE entries entries_of(const leaf *reached) {
    return (entries){(leaf *)reached, (char *)reached + reached->first_entry, reached->entry_bytes,
                     reached->n_classes, reached->majority};
}

INLINE class_entry *entry_at(entries all, size_t k) {
    return (class_entry *)(all.first + k * all.stride);
}

/* Learns a row into entry `k` of a leaf; k == all.count starts a new entry. True if rows must be
 * routed again, or memory ran out. */
INLINE bool learn_at_leaf(tree *self, const predictor *kind, shape form, size_t index, entries all,
                          size_t k, const float *row, const choices *chosen, const step *taught,
                          float reach) {
    bool new_class = k == all.count;
    if (UNLIKELY(new_class)) {
        if (!tree_add_class(self, (uint32_t)index, taught->label)) return true;
        all = entries_of(self->leaves[index].leaf);
    }
    class_entry *entry = entry_at(all, k);
    float weight = taught->weight;
    self->weight += weight;
    bool due = (all.leaf->until_attempt -= weight) <= 0;
    observe(kind, form, entry, row, chosen, weight, reach);
    /* Positive doubles order as their bits do. The lower index wins a tie. */
    if (UNLIKELY(double_bits(entry->weight) + (k < all.majority) >
                 double_bits(entry_at(all, all.majority)->weight)))
        all.leaf->majority = (uint16_t)k;
    if (UNLIKELY(++entry->rows_since_halving == HALVING_ROWS) || UNLIKELY(due) ||
        UNLIKELY(new_class))
        return tend_leaf(self, (uint32_t)index, entry);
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

/* A category's probability is count * scale + base, floored as above. */
typedef struct {
    float scale, base;
} smoothing;

INLINE smoothing smoothing_for(const class_entry *entry) {
    float scale = 1 / (entry->mass + 1);
    return (smoothing){scale, MAX(CATEGORY_PRIOR * scale, 0x1p-18f)};
}

enum { FACTORS_PER_LOG = 6 };

/* Multiplies `factor` for each `i` under a count that is not 0, and adds the logarithm to `sum`. */
#define ADD_LOG_PRODUCT(sum, count, type, one, multiply, factor, logarithm)                        \
    for (size_t first = 0, left = (count);; first += FACTORS_PER_LOG, left -= FACTORS_PER_LOG) {   \
        type product = one;                                                                        \
        _Pragma("GCC unroll 6") for (size_t n = 0; n < FACTORS_PER_LOG; n++) {                     \
            size_t i = first + n;                                                                  \
            product = multiply(product, factor);                                                   \
            if (n + 1 == left) break;                                                              \
        }                                                                                          \
        sum = v_add(sum, logarithm);                                                               \
        if (!UNLIKELY(left > FACTORS_PER_LOG)) break;                                              \
    }
#define TIMES(a, b) ((a) * (b))

/* Its lanes sum to the row's likelihood under a class. */
INLINE vf likelihood(shape form, const class_entry *entry, const float *row,
                     const choices *chosen) {
    vf sum = form.gaussian ? gaussian_likelihood(entry_gaussians(entry), v_load(row)) : v_zero();
    for (size_t group = 1; group < form.gaussian; group++)
        sum = v_add(
            sum, gaussian_likelihood(entry_gaussians(entry) + group, v_load(row + group * LANES)));
    const float *counters = entry_counters(entry, form.gaussian);
    if (form.groups > form.gaussian) {
        laplace rule = laplace_for(entry);
        row += form.gaussian * LANES;
        ADD_LOG_PRODUCT(sum, form.groups - form.gaussian, vf, v_set(1), v_mul,
                        binary_probability(rule, counters + i * LANES, v_load(row + i * LANES)),
                        v_crude_log2(product, 2))
    }
    if (!form.n_nominals) return sum;
    counters += (form.groups - form.gaussian) * LANES;
    smoothing rule = smoothing_for(entry);
    if (chosen->count) {
        ADD_LOG_PRODUCT(sum, chosen->count, float, 1, TIMES,
                        counters[chosen->numbers[i]] * rule.scale + rule.base,
                        v_crude_log2(v_set(product), 2.0f / LANES))
    } else if (chosen->groups) {
        ADD_LOG_PRODUCT(
            sum, chosen->groups, vf, v_set(1), v_mul,
            v_max(v_mul_add(v_load(counters + i * LANES), v_set(rule.scale), v_set(rule.base)),
                  v_load(chosen->others + i * LANES)),
            v_crude_log2(product, 2))
    }
    return sum;
}
