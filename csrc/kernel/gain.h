/* The split search: information gain for eight features at a time. Class weights are shares of
 * what the leaf has seen itself. */

enum { THRESHOLDS = 10 }; /* tried between a feature's extremes, as in MOA */

typedef struct {
    vf left, doubt; /* the share that goes left; the mean entropy of the side, given the class */
} tally;

typedef struct {
    const tree *owner;
    const leaf *candidate;
    float shares[EHT_MAX_CLASSES];
    split *best;
    int32_t place; /* of the best test, in the leaf's own row */
} search;

/* The entropy of a coin, in bits. Only its rarer side needs a logarithm. */
INLINE vf coin_entropy(vf chance) {
    static const float other_side[] = {
        1.44253148f, -0.717057909f, -0.276324356f, 0.00517934642f,
        -0.249039819f}; /* times the rarer side's chance; good to 2e-6 */
    vf rarer = v_max(v_min(chance, v_sub(v_set(1), chance)), v_set(0x1p-40f));
    return v_mul(rarer, v_sub(v_series(rarer, other_side, 5), v_log2(rarer)));
}

INLINE void tally_class(tally *sums, vf share, vf part_left) {
    sums->left = v_mul_add(share, part_left, sums->left);
    sums->doubt = v_mul_add(share, coin_entropy(part_left), sums->doubt);
}

/* What the side tells about the class is what the class tells about the side. */
INLINE vf merit_of(const search *state, tally sums) {
    vf right = v_sub(v_set(1), sums.left), merit = v_sub(coin_entropy(sums.left), sums.doubt);
    vf least = v_set(state->owner->rules->predictor->least_branch);
    return v_keep(v_less(least, v_min(sums.left, right)), merit);
}

INLINE float inverse_mass(const class_entry *entry) {
    return entry->mass > 0 ? 1 / entry->mass : 0;
}

/* One class's view of a group of numbers. */
typedef struct {
    vf mean, inverse_deviation, low, high, present;
} bell;

INLINE bell bell_of(const class_entry *entry, uint32_t group) {
    const gaussians *from = entry_gaussians(entry) + group;
    vf weight = v_load(from->weight), low = v_load(from->low), high = v_load(from->high);
    vf squares = v_mul_add(weight, v_set(0x1p-40f), v_add(v_load(from->squares), v_set(0x1p-60f)));
    vmask unbounded = v_less(high, low);
    vf present = v_min(v_div(weight, v_set(MAX(entry->mass, 0x1p-60f))), v_set(1));
    return (bell){v_load(from->mean), v_sqrt(v_div(weight, squares)),
                  v_select(unbounded, v_set(-FAR), low), v_select(unbounded, v_set(FAR), high),
                  present};
}

INLINE vf part_below(const bell *curve, vf threshold) {
    vf part = v_normal_cdf(v_mul(v_sub(threshold, curve->mean), curve->inverse_deviation));
    part = v_select(v_less(threshold, curve->high), part, v_set(1));
    return v_select(v_less(threshold, curve->low), v_zero(), v_mul(part, curve->present));
}

/* Keeps the best lane, and the best merit of any other feature. */
INLINE void offer(search *state, vf merits, vf thresholds, vf missing_right, int32_t first_place) {
    split *best = state->best;
    if (!v_any(v_less(v_set(best->runner_up), merits))) return;
    float merit[LANES];
    v_store(merit, merits);
    for (uint32_t i = 0; i < LANES; i++) {
        if (!(merit[i] > best->runner_up)) continue;
        int32_t place = first_place + (int32_t)i;
        float threshold = v_lane(thresholds, i);
        if (first_place < 0)
            place =
                -1 - (int32_t)state->owner->rules->encoder->categories.list[(int)threshold].nominal;
        if (place != state->place) best->runner_up = MIN(merit[i], best->merit);
        if (merit[i] <= best->merit) continue;
        best->merit = merit[i];
        best->test = (test){.threshold = threshold, .missing_right = v_lane(missing_right, i) != 0};
        state->place = place;
    }
}

/* Rows without the feature may go either way, and may be split from all the rest. */
INLINE void search_gaussians(search *state, uint32_t group) {
    const leaf *candidate = state->candidate;
    vf low = v_set(FAR), high = v_set(-FAR), missing = v_zero();
    for (uint32_t k = 0; k < candidate->n_classes; k++) {
        const class_entry *entry = leaf_entry(candidate, k);
        if (state->shares[k] == 0) continue;
        const gaussians *from = entry_gaussians(entry) + group;
        low = v_min(low, v_load(from->low));
        high = v_max(high, v_load(from->high));
        missing = v_max(missing, v_sub(v_set(entry->mass * 0.999f), v_load(from->weight)));
    }
    vmask has_range = v_less(low, high);
    bool gaps = v_any(v_both(v_less(v_zero(), missing), v_less(low, v_set(FAR))));
    if (!gaps && !v_any(has_range)) return;
    vf width = v_keep(has_range, v_mul(v_sub(high, low), v_set(1.0f / (THRESHOLDS + 1))));
    vf merits = v_zero(), thresholds = v_zero(), missing_right = v_zero();
    for (int right = 0; right <= gaps; right++) {
        int count = THRESHOLDS + right;
        vf tried[THRESHOLDS + 1];
        tally sums[THRESHOLDS + 1];
        for (int t = 0; t < count; t++) {
            tried[t] = t < THRESHOLDS ? v_mul_add(width, v_set((float)t + 1), low) : v_set(2 * FAR);
            sums[t] = (tally){v_zero(), v_zero()};
        }
        for (uint32_t k = 0; k < candidate->n_classes; k++) {
            if (state->shares[k] == 0) continue;
            bell curve = bell_of(leaf_entry(candidate, k), group);
            vf lacking = right ? v_zero() : v_sub(v_set(1), curve.present);
            for (int t = 0; t < count; t++)
                tally_class(&sums[t], v_set(state->shares[k]),
                            v_add(part_below(&curve, tried[t]), lacking));
        }
        for (int t = 0; t < count; t++) {
            vf merit = merit_of(state, sums[t]);
            vmask better = v_less(merits, t < THRESHOLDS ? v_keep(has_range, merit) : merit);
            merits = v_select(better, merit, merits);
            thresholds = v_select(better, tried[t], thresholds);
            missing_right = v_select(better, v_set((float)right), missing_right);
        }
    }
    offer(state, merits, thresholds, missing_right, (int32_t)group * LANES);
}

/* A binary feature and one value of a nominal are alike: a count of the rows that go right. */
INLINE vf search_counters(const search *state, uint32_t counter) {
    const leaf *candidate = state->candidate;
    tally sums = {v_zero(), v_zero()};
    vf most = v_zero();
    for (uint32_t k = 0; k < candidate->n_classes; k++)
        most =
            v_max(most, v_load(entry_counters(leaf_entry(candidate, k), candidate->shape.gaussian) +
                               counter));
    if (!v_any(v_less(v_zero(), most))) return most; /* most values never reach a given leaf */
    for (uint32_t k = 0; k < candidate->n_classes; k++) {
        const class_entry *entry = leaf_entry(candidate, k);
        if (state->shares[k] == 0) continue;
        vf counts = v_load(entry_counters(entry, candidate->shape.gaussian) + counter);
        tally_class(&sums, v_set(state->shares[k]),
                    v_min(v_mul(counts, v_set(inverse_mass(entry))), v_set(1)));
    }
    return merit_of(state, sums);
}

/* Fills in the winner's feature, and how it deals each class. */
static void describe_best(const search *state) {
    const leaf *candidate = state->candidate;
    const shape *form = &candidate->shape;
    split *best = state->best;
    int32_t place = state->place;
    float left = 0, missing = 0;
    for (uint32_t k = 0; k < candidate->n_classes; k++) {
        const class_entry *entry = leaf_entry(candidate, k);
        float below = 0.5f, lacking = 0;
        if (entry->mass > 0 && place >= 0 && place < form->gaussian * LANES) {
            bell curve = bell_of(entry, (uint32_t)place / LANES);
            below = v_lane(part_below(&curve, v_set(best->test.threshold)), place % LANES);
            lacking = 1 - v_lane(curve.present, place % LANES);
        } else if (entry->mass > 0) {
            float count =
                place < 0 ? entry_categories(entry, form)[(int)best->test.threshold]
                          : entry_counters(entry, form->gaussian)[place - form->gaussian * LANES];
            below = 1 - count / entry->mass;
        }
        best->right[k] = 1 - below - (best->test.missing_right ? 0 : lacking);
        left += state->shares[k] * below;
        missing += state->shares[k] * lacking;
    }
    best->test.feature =
        (uint16_t)(place < 0 ? (uint32_t)(FIRST_NUMBER + place) : leaf_feature(candidate, place));
    if (best->test.threshold > FAR) best->test.threshold = INFINITY;
    /* With no evidence about them, rows that lack a number follow the crowd. */
    if (place >= 0 && missing < 1e-4f) best->test.missing_right = left < 0.5f;
}

static void find_split(const tree *owner, const leaf *candidate, double seen, split *best) {
    const shape *form = &candidate->shape;
    search state;
    state.owner = owner, state.candidate = candidate, state.best = best;
    state.place = INT32_MIN;
    best->merit = best->runner_up = 0;
    for (uint32_t k = 0; k < candidate->n_classes; k++) {
        float share = (float)(leaf_entry(candidate, k)->seen / seen);
        state.shares[k] = share > 0x1p-40f ? share : 0;
    }
    for (uint32_t group = 0; group < form->gaussian; group++) search_gaussians(&state, group);
    uint32_t counter = 0;
    for (int32_t lane = form->gaussian * LANES; lane < form->groups * LANES; lane += LANES) {
        offer(&state, search_counters(&state, counter), v_set(0.5f), v_zero(), lane);
        counter += LANES;
    }
    for (uint32_t number = 0; number < form->category_groups * LANES; number += LANES)
        offer(&state, search_counters(&state, counter + number),
              v_add(v_indexes(), v_set((float)number)), v_zero(), -1);
    if (best->merit > 0) describe_best(&state);
}
