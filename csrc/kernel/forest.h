/* A forest's members, each in turn over a slice of rows, so that its tree stays in the cache.
 *
 * A member works in stretches that end at its reviews. Each stretch is routed, gathered into its
 * leaves' layouts, scored and learned; then its scores become votes, eight rows at a time. */

#define NO_SCORE -1e37f
#define MOST_DRAWN_WEIGHT 1e13f /* keeps a class's mass in the range that a file may hold */

/* Also starts the leaves on their way into the cache, well before their statistics are needed. */
INLINE void gather(const tree *self, const block *rows, uint32_t first, uint32_t end,
                   const uint16_t *exits, const desk *work) {
    float *own = work->own;
    for (uint32_t i = first; i < end; i++, own += work->own_stride) {
        const leaf *reached = self->leaves[*exits++ - LEAF_EXIT].leaf;
        const shape form = reached->shape;
        if (!form.n_picked) continue;
        const float *row = block_row(rows, i);
        const uint16_t *picked = leaf_picked(reached);
        if (form.groups) v_store(own + (form.groups - 1) * LANES, v_set(NAN));
        float *to = own - form.n_nominals;
        for (size_t j = 0; j < form.n_picked; j++) to[j] = row[(ptrdiff_t)picked[j] - FIRST_NUMBER];
    }
}

/* Scores one row at its leaf and learns it. True if rows must be routed again. */
INLINE bool visit(tree *self, const predictor *kind, shape form, uint32_t index, const float *row,
                  const step *now, float *scores, uint32_t *wrong) {
    const tree_rules *rules = self->rules;
    entries all = entries_of(self->leaves[index].leaf);
    bool scored = all.count > 1 && !rules->config->majority_leaves;
    bool by_bayes = scored & (all.leaf->bayes_lead >= 0);
    verdict result = {0, all.count};
    int32_t best = INT32_MIN;
    choices chosen;
    read_choices(form, row, &chosen);
    for (size_t k = 0; k < all.count; k++) {
        const class_entry *entry = entry_at(all, k);
        result.taught = EITHER(entry->label == now->label, k, result.taught);
        float score = scored ? bayes_score(form, entry, row, &chosen) : 0;
        result.best = EITHER(rank_of(score) > best, k, result.best);
        best = MAX(rank_of(score), best);
        uint32_t counted = bits_of(2 * entry->log_weight);
        if (scores)
            scores[entry->label * REVIEW_ROWS] =
                float_of(counted ^ ((counted ^ bits_of(score)) & -(uint32_t)by_bayes));
    }
    size_t answer = all.majority + ((result.best - all.majority) & -(size_t)by_bayes);
    *wrong = (answer != result.taught) | !all.count;
    if (now->weight == 0) return false;
    if (scored) score_adaptation(all, result, now->weight);
    return learn_at_leaf(self, kind, form, index, all, result.taught, row, &chosen, now, 0);
}

/* Takes up to REVIEW_ROWS rows through a tree. Returns a bit for each that it got wrong. */
static uint32_t run_stretch(tree *self, const block *rows, const float *weights, float *scores,
                            const desk *work) {
    const predictor kind = *self->rules->predictor;
    uint16_t exits[ROUTED_ROWS];
    uint32_t errors = 0;
    for (uint32_t i = 0; i < rows->count && !self->memory.failed;) {
        uint32_t end = MIN(route(self, rows, i, exits), i + work->own_rows);
        gather(self, rows, i, end, exits, work);
        bool moved = false;
        for (uint32_t j = 0; i < end && !moved; i++, j++) {
            uint32_t index = exits[j] - LEAF_EXIT, wrong;
            shape form = self->leaves[index].leaf->shape;
            const float *row =
                form.n_picked ? work->own + j * work->own_stride : block_row(rows, i);
            step now = {.weight = weights[i], .label = rows->steps[i].label};
#define VISIT(fixed)                                                                               \
    moved = visit(self, &kind, fixed, index, row, &now, scores ? scores + i : NULL, &wrong)
            WITH_FIXED_SHAPE(form, VISIT);
#undef VISIT
            errors |= wrong << i;
        }
    }
    return errors;
}

/* Adds each row's probabilities, times `weight`, to the votes, and wipes the scores. Adding and
 * subtracting `rounder` leaves multiples of a step that float32 sums exactly. */
INLINE void cast_votes(const desk *work, uint32_t n_classes, uint32_t first, uint32_t count,
                       float weight, vf rounder) {
    for (uint32_t i = 0; i < count; i += LANES) {
        float *scores = work->scores + i, *votes = work->votes + first + i;
        vf top = v_set(NO_SCORE), total = v_zero();
        for (size_t k = 0; k < n_classes; k++) top = v_max(top, v_load(scores + k * REVIEW_ROWS));
        for (size_t k = 0; k < n_classes; k++) {
            vf odds = v_exp2(v_mul(v_sub(v_load(scores + k * REVIEW_ROWS), top), v_set(0.5f)));
            v_store(scores + k * REVIEW_ROWS, odds);
            total = v_add(total, odds);
        }
        vf scale = v_keep(v_less(v_set(NO_SCORE), top), v_div(v_set(weight), total));
        for (size_t k = 0; k < n_classes; k++, votes += work->votes_stride) {
            vf vote = v_sub(v_mul_add(v_load(scores + k * REVIEW_ROWS), scale, rounder), rounder);
            v_store(votes, v_add(v_load(votes), vote));
            v_store(scores + k * REVIEW_ROWS, v_set(NO_SCORE));
        }
    }
}

static void run_member(eht_model *model, uint32_t index, const block *rows, const desk *work) {
    const eht_forest_config *config = &model->config.forest;
    const forest *self = model->state;
    member *one = &self->members[index];
    tree *front = &model->trees[index];
    tree *back = model->n_trees > config->n_trees ? front + config->n_trees : NULL;
    vf rounder = v_set((float)(1u << (31 - __builtin_clz(config->n_trees))));
    for (uint32_t first = 0; first < rows->count && !front->memory.failed;) {
        block stretch = {
            rows->steps + first, block_row(rows, first), 0, rows->stride, rows->gaps, 0};
        float given[REVIEW_ROWS], drawn[REVIEW_ROWS];
        uint32_t count = 0, labelled = 0, due = REVIEW_ROWS - one->unreviewed;
        uint64_t random = one->random;
        for (; count < MIN(REVIEW_ROWS, rows->count - first) && labelled < due; count++) {
            drawn[count] = given[count] = stretch.steps[count].weight;
            if (given[count] == 0) continue;
            float times = self->poisson[random_next(&random) >> (64 - POISSON_BITS)];
            drawn[count] = MIN(given[count] * times, MOST_DRAWN_WEIGHT);
            labelled++;
        }
        one->random = random, stretch.count = count;

        uint32_t errors = run_stretch(front, &stretch, drawn, work->scores, work);
        float accuracy = (float)((one->right + 1) / (one->rows + 2));
        cast_votes(work, model->encoder.schema.n_classes, first, count,
                   config->weighted_votes ? accuracy : 1, rounder);
        first += count;
        if (!labelled) continue;
        if (back && back->n_leaves) run_stretch(back, &stretch, given, NULL, work);
        if (labelled == REVIEW_ROWS) one->errors = errors;
        for (uint32_t i = 0; labelled < REVIEW_ROWS && i < count; i++)
            if (given[i] > 0) one->errors = one->errors >> 1 | errors >> i << 31;
        if ((one->unreviewed += labelled) == REVIEW_ROWS) forest_review(model, index);
    }
}

static void run_members(eht_model *model, uint32_t first, uint32_t end, const block *rows,
                        const desk *work) {
    uint32_t n_classes = model->encoder.schema.n_classes;
    memset(work->votes, 0, n_classes * work->votes_stride * sizeof(float));
    for (uint32_t i = 0; i < n_classes * REVIEW_ROWS; i++) work->scores[i] = NO_SCORE;
    for (uint32_t index = first; index < end; index++) run_member(model, index, rows, work);
}
