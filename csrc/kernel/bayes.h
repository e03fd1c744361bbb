/* Adaptive naive Bayes leaves: each answers by naive Bayes or by its majority class, whichever has
 * been right more often there. Predicting and learning share one evaluation. */

typedef struct {
    uint32_t best;   /* naive Bayes's entry */
    uint32_t taught; /* the entry of the row's label; n_classes if there is none */
} verdict;

INLINE float bayes_score(shape form, const class_entry *entry, const float *row,
                         const choices *chosen) {
    return v_sum(likelihood(form, entry, row, chosen)) + 2 * entry->log_weight;
}

/* Writes each entry's score, in half-bits, if `scored`. */
INLINE verdict judge(shape form, const leaf *reached, const float *row, uint32_t label, bool scored,
                     float *scores) {
    uint32_t n_classes = reached->n_classes;
    verdict result = {0, n_classes};
    const class_entry *entry = leaf_entry(reached, 0);
    choices chosen;
    if (scored) read_choices(form, row, &chosen);
    if (scored && n_classes == 2) { /* the usual case needs one sum, and no loop */
        const class_entry *other = leaf_entry(reached, 1);
        vf lead =
            v_sub(likelihood(form, other, row, &chosen), likelihood(form, entry, row, &chosen));
        scores[0] = 2 * (entry->log_weight - other->log_weight), scores[1] = v_sum(lead);
        return (verdict){scores[1] > scores[0], (uint32_t)(entry->label != label)
                                                    << (other->label != label)};
    }
    float best = -INFINITY;
    for (uint32_t k = 0; k < n_classes; k++) {
        result.taught = entry->label == label ? k : result.taught;
        if (scored) {
            float score = scores[k] = bayes_score(form, entry, row, &chosen);
            result.best += (k - result.best) & -(uint32_t)(score > best);
            best = MAX(score, best);
        }
        entry = (const class_entry *)((const char *)entry + reached->entry_bytes);
    }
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

INLINE void score_adaptation(leaf *reached, verdict result, float weight) {
    int lead = (result.best == result.taught) - (reached->majority == result.taught);
    reached->bayes_lead += weight * (float)lead;
}

INLINE void run_bayes_as(eht_model *model, const block *rows, const eht_answers *answers,
                         shape form, bool adaptive) {
    tree *self = model->trees;
    const predictor kind = *model->rules.predictor;
    const block in = *rows;
    const eht_answers out = answers ? *answers : (eht_answers){0};
    float scores[EHT_MAX_CLASSES];
    uint16_t exits[ROUTED_ROWS];
    for (uint32_t i = 0; i < in.count && !self->memory.failed;) {
        const uint16_t *exit = exits;
        for (uint32_t end = route(self, rows, i, exits); i < end;) {
            const step *now = &in.steps[i];
            const float *row = block_row(&in, i++);
            block_prefetch(&in, now);
            uint32_t index = *exit++ - LEAF_EXIT;
            leaf *reached = self->leaves[index].leaf;
            bool scored = adaptive && reached->n_classes > 1;
            verdict result = scored ? judge(form, reached, row, now->label, true, scores)
                                    : judge(form, reached, row, now->label, false, scores);
            if (now->answer != NO_ANSWER) {
                bool by_bayes = scored & (reached->bayes_lead >= 0);
                uint32_t k =
                    reached->majority + ((result.best - reached->majority) & -(uint32_t)by_bayes);
                out.classes[now->answer] = reached->n_classes ? leaf_entry(reached, k)->label : -1;
                if (out.probabilities) {
                    float *to = out.probabilities + now->answer * out.stride;
                    normalize(reached, by_bayes, k, scores);
                    for (k = 0; k < reached->n_classes; k++)
                        to[leaf_entry(reached, k)->label] = scores[k];
                }
            }
            if (now->weight == 0) continue;
            if (scored) score_adaptation(reached, result, now->weight);
            if (learn_at_leaf(self, &kind, form, index, result.taught, row, now, 0)) break;
        }
    }
}

/* Narrow streams spend most of their time in loop overhead, so their shapes are compiled in. */
#define WITH_FIXED_SHAPE(form, run)                                                                \
    do {                                                                                           \
        bool plain = !(form).n_nominals && (form).gaussian == (form).groups;                       \
        if (plain && (form).groups == 1)                                                           \
            run(((shape){.gaussian = 1, .groups = 1}));                                            \
        else if (plain && (form).groups == 2)                                                      \
            run(((shape){.gaussian = 2, .groups = 2}));                                            \
        else                                                                                       \
            run(form);                                                                             \
    } while (0)

static void run_bayes(eht_model *model, const block *rows, const eht_answers *answers) {
    shape form = model->trees->leaves[0].leaf->shape;
#define RUN(fixed) run_bayes_as(model, rows, answers, fixed, !model->config.majority_leaves)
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
    uint32_t best = judge(reached->shape, reached, row, 0, true, scores).best;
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
