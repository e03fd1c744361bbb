/* Adaptive naive Bayes leaves: each answers by naive Bayes or by its majority class, whichever has
 * been right more often there. Predicting and learning share one evaluation. */

typedef struct {
    size_t best;   /* naive Bayes's entry */
    size_t taught; /* the entry of the row's label; the count of entries if there is none */
} verdict;

INLINE float bayes_score(shape form, const class_entry *entry, const float *row,
                         const choices *chosen) {
    return v_sum(likelihood(form, entry, row, chosen)) + 2 * entry->log_weight;
}

INLINE verdict find_label(entries all, uint32_t label) {
    verdict result = {all.majority, all.count};
    for (size_t k = 0; k < all.count; k++)
        result.taught = entry_at(all, k)->label == label ? k : result.taught;
    return result;
}

/* Writes the score of each entry, of at least one, in half-bits. */
INLINE verdict judge(shape form, entries all, const float *row, const choices *chosen,
                     uint32_t label, float *scores) {
    if (all.count == 2) { /* the usual case needs one sum, and no loop */
        const class_entry *entry = entry_at(all, 0), *other = entry_at(all, 1);
        vf lead = v_sub(likelihood(form, other, row, chosen), likelihood(form, entry, row, chosen));
        scores[0] = 2 * (entry->log_weight - other->log_weight), scores[1] = v_sum(lead);
        return (verdict){scores[1] > scores[0], (size_t)(entry->label != label)
                                                    << (other->label != label)};
    }
    verdict result = {0, all.count};
    int32_t best = INT32_MIN;
    size_t k = 0;
    do {
        const class_entry *entry = entry_at(all, k);
        int32_t rank = rank_of(scores[k] = bayes_score(form, entry, row, chosen));
        result.taught = EITHER(entry->label == label, k, result.taught);
        result.best = EITHER(rank > best, k, result.best);
        best = MAX(rank, best);
    } while (++k < all.count);
    return result;
}

/* Turns scores into probabilities in place: naive Bayes's, or else the shares of the classes. */
static void normalize(const leaf *reached, bool by_bayes, uint32_t best, float *scores) {
    uint32_t n_classes = reached->n_classes;
    if (by_bayes) {
        vf top = v_set(scores[best]);
        for (uint32_t k = n_classes; k % LANES; k++) scores[k] = 0;
        for (uint32_t k = 0; k < n_classes; k += LANES) {
            vf bits = v_mul(v_sub(v_load(scores + k), top), v_set(0.5f));
            v_store(scores + k, v_exp2(v_min(bits, v_zero())));
        }
    } else {
        for (uint32_t k = 0; k < n_classes; k++) scores[k] = (float)leaf_entry(reached, k)->weight;
    }
    float total = 0;
    for (uint32_t k = 0; k < n_classes; k++) total += scores[k];
    for (uint32_t k = 0; k < n_classes; k++) scores[k] /= total;
}

INLINE void score_adaptation(entries all, verdict result, float weight) {
    static const float leads[2][2] = {{0, -1}, {1, 0}};
    all.leaf->bayes_lead +=
        weight * leads[result.best == result.taught][all.majority == result.taught];
}

static void give_probabilities(const leaf *reached, bool by_bayes, uint32_t best, float *scores,
                               float *to) {
    normalize(reached, by_bayes, best, scores);
    for (uint32_t k = 0; k < reached->n_classes; k++) to[leaf_entry(reached, k)->label] = scores[k];
}

INLINE void run_bayes_as(eht_model *model, const block *rows, const eht_answers *answers,
                         shape form) {
    tree *self = model->trees;
    const predictor kind = *model->rules.predictor;
    const block in = *rows;
    const eht_answers out = answers ? *answers : (eht_answers){0};
    const size_t least_scored = model->config.majority_leaves ? SIZE_MAX : 2;
    float scores[EHT_MAX_CLASSES];
    uint16_t exits[ROUTED_ROWS];
    choices chosen;
    for (const step *now = in.steps; now < in.steps + in.count && !self->memory.failed;) {
        const uint16_t *exit = exits;
        const float *row = block_row(&in, (uint32_t)(now - in.steps));
        const step *end = in.steps + route(self, rows, (uint32_t)(now - in.steps), exits);
        for (; now < end; now++, row += in.stride) {
            block_prefetch(&in, now);
            size_t index = (size_t)*exit++ - LEAF_EXIT;
            entries all = entries_of(self->leaves[index].leaf);
            read_choices(form, row, &chosen);
            bool scored = all.count >= least_scored;
            verdict result = scored ? judge(form, all, row, &chosen, now->label, scores)
                                    : find_label(all, now->label);
            if (now->answer != NO_ANSWER) {
                bool by_bayes = all.leaf->bayes_lead >= 0;
                size_t k = EITHER(by_bayes, result.best, all.majority);
                out.classes[now->answer] = UNLIKELY(!all.count) ? -1 : entry_at(all, k)->label;
                if (UNLIKELY(out.probabilities))
                    give_probabilities(all.leaf, scored && by_bayes, (uint32_t)k, scores,
                                       out.probabilities + now->answer * out.stride);
            }
            if (UNLIKELY(!bits_of(now->weight))) continue;
            score_adaptation(all, result, now->weight);
            if (learn_at_leaf(self, &kind, form, index, all, result.taught, row, &chosen, now, 0)) {
                now++;
                break;
            }
        }
    }
}

/* Narrow streams spend most of their time in loop overhead, so their shapes are compiled in. The
 * scalar kernel would gain little, and take more memory to compile than a small board has. */
#ifdef SCALAR_LANES
#define WITH_FIXED_SHAPE(form, run) run(form)
#else
#define WITH_FIXED_SHAPE(form, run)                                                                \
    do {                                                                                           \
        uint16_t n = (form).groups, nominals = (form).n_nominals, spread = (form).category_groups; \
        if ((form).gaussian != n || (nominals && n > 1))                                           \
            run(form);                                                                             \
        else if (nominals && n == 1)                                                               \
            run(((shape){                                                                          \
                .n_nominals = nominals, .gaussian = 1, .groups = 1, .category_groups = spread}));  \
        else if (nominals)                                                                         \
            run(((shape){.n_nominals = nominals, .category_groups = spread}));                     \
        else if (n == 1)                                                                           \
            run(((shape){.gaussian = 1, .groups = 1}));                                            \
        else if (n == 2)                                                                           \
            run(((shape){.gaussian = 2, .groups = 2}));                                            \
        else                                                                                       \
            run(((shape){.gaussian = n, .groups = n}));                                            \
    } while (0)
#endif

static void run_bayes(eht_model *model, const block *rows, const eht_answers *answers) {
    shape form = model->trees->leaves[0].leaf->shape;
#define RUN(fixed) run_bayes_as(model, rows, answers, fixed)
    WITH_FIXED_SHAPE(form, RUN);
#undef RUN
}

/* Adds each feature's log likelihood under a class, times `factor`, to the reasons. */
static void add_evidence(const eht_model *model, const leaf *reached, const class_entry *entry,
                         const float *row, float factor, float *features) {
    const shape *form = &reached->shape;
    for (uint32_t lane = 0; lane < form->n_numbers; lane++) {
        uint32_t group = lane / LANES;
        vf x = v_load(row + group * LANES), bits;
        if (group < form->gaussian) {
            bits = v_mul(gaussian_likelihood(entry_gaussians(entry) + group, x), v_set(0.5f));
        } else {
            const float *ones =
                entry_counters(entry, form->gaussian) + (group - form->gaussian) * LANES;
            bits = v_log2(binary_probability(laplace_for(entry), ones, x));
        }
        features[leaf_feature(reached, (int32_t)lane) - FIRST_NUMBER] +=
            factor * v_lane(bits, lane % LANES);
    }
    for (int32_t j = 1; j <= form->n_nominals; j++) {
        if (!(row[-j] >= 0)) continue;
        smoothing rule = smoothing_for(entry);
        float probability =
            entry_categories(entry, form)[(int32_t)row[-j]] * rule.scale + rule.base;
        uint32_t nominal = FIRST_NUMBER - 1 - leaf_feature(reached, -j);
        features[model->encoder.schema.n_numbers + nominal] += factor * log2_of(probability);
    }
}

static void explain_bayes(const eht_model *model, const leaf *reached, const float *row,
                          eht_reasons *reasons) {
    if (!reached->n_classes) return;
    float scores[EHT_MAX_CLASSES];
    bool by_bayes = !model->config.majority_leaves && reached->bayes_lead >= 0;
    choices chosen;
    read_choices(reached->shape, row, &chosen);
    size_t best = judge(reached->shape, entries_of(reached), row, &chosen, 0, scores).best;
    if (!by_bayes) best = reached->majority;
    const class_entry *answer = leaf_entry(reached, best), *rival = NULL;
    float rival_score = -INFINITY;
    for (uint32_t k = 0; k < reached->n_classes; k++) {
        float score = by_bayes ? scores[k] : leaf_entry(reached, k)->log_weight;
        if (k != best && score > rival_score) rival_score = score, rival = leaf_entry(reached, k);
    }
    reasons->answer = answer->label;
    if (!rival) return;
    reasons->rival = rival->label;
    reasons->predictors[0] = answer->log_weight - rival->log_weight;
    if (!by_bayes) return;
    reasons->predictors[1] = (scores[best] - rival_score) / 2 - reasons->predictors[0];
    add_evidence(model, reached, answer, row, 1, reasons->features);
    add_evidence(model, reached, rival, row, -1, reasons->features);
}
