/* CompactGAHT's learning step, and its loop over a block. */

INLINE void linear_step(shape form, float *weights, prepared in, float step) {
    if ((form.groups > 2 || form.n_nominals) && step == 0) return;
    for (size_t at = 0; at < form.groups * LANES; at += LANES)
        v_store(weights + at, v_mul_add(v_set(step), v_load(in.inputs + at), v_load(weights + at)));
    if (form.n_nominals) add_to_chosen(in.chosen, weights + form.groups * LANES, step);
}

INLINE void remember(shape form, sketches into, prepared in) {
    size_t chunks = sketch_chunks(&form);
    uint8_t *to = sketches_push(into, chunks);
    for (size_t chunk = 0; chunk < chunks; chunk++)
        memcpy(to + chunk * BLOCK_CHUNK, in.sketch + chunk * CHUNK, CHUNK);
}

/* One step of gradient descent for the bias, and of decay for a leaf's share. Returns the step for
 * the linear model in `lane`. */
INLINE float nudge_class(class_state *state, const opinion *view, uint32_t c, bool taught, vf rates,
                         uint32_t lane) {
    static const float targets[] = {LEAST_SHARE, 1};
    vf own = v_load(state->own);
    vf error =
        v_sub(v_set(targets[taught]),
              v_select(linear_lanes(), v_mul(v_load(view->odds[c]), view->inverse_total), own));
    /* Without a dead zone, the weights of a class that is always right would grow for ever. */
    vf dead_zone = LANE_CONSTANTS([LEAF_LINEAR] = 0.002f, [STREAM_LINEAR] = 0.002f);
    vf step = v_keep(v_less(dead_zone, v_abs(error)), v_mul(error, rates));
    v_store(state->own, v_add(own, step));
    return v_lane(step, lane);
}

/* Returns the row's weight relative to the usual one, which scales every step. */
INLINE float track_usual(stream *whole, const opinion *view, float weight) {
    whole->rows += whole->rows < 0x1p20f;
    float rate = MAX(1 / whole->rows, 1 / 500.0f), distance = v_least(view->nearest);
    if (whole->rows > 1) /* the first row has nothing to be near */
        whole->usual.log_distance +=
            (view->log_distance - whole->usual.log_distance) * (whole->rows == 2 ? 1 : rate);
    if (distance < NO_DISTANCE) {
        float excess = distance + LEAST_SHARE - whole->usual.distance;
        whole->usual.distance += excess * rate;
        whole->usual.deviation += (fabsf(excess) + LEAST_SHARE - whole->usual.deviation) * rate;
    }
    if (weight == whole->usual.weight) return 1;
    whole->usual.weight += (weight - whole->usual.weight) * rate;
    return CLAMP(weight / whole->usual.weight, 0x1p-10f, 4);
}

INLINE void track_runs(stream *whole, const opinion *view, uint32_t label) {
    size_t oldest = whole->ring.next, latest = (oldest - 1) % STREAM_SKETCHES;
    float length = whole->runs.length;
    /* 1 if the run goes on, else 0. A branch on it would often be mispredicted. */
    float goes_on =
        v_first(v_keep(v_equal(v_set(whole->labels[latest]), v_set((float)label)), v_set(1)));
    if (length > 0)
        whole->runs.brevity += (1 / length - whole->runs.brevity) * 0.25f * (1 - goes_on);
    whole->runs.length = length * goes_on + 1;
    if (whole->runs.length <= STREAM_SKETCHES) return;
    whole->runs.step += (view->distances[latest] + LEAST_SHARE - whole->runs.step) * 0x1p-7f;
    whole->runs.stride += (view->distances[oldest] + LEAST_SHARE - whole->runs.stride) * 0x1p-7f;
}

/* One strong claim that proves wrong silences the next, until the doubt fades. */
static void judge_claim(const blender *with, const opinion *view, uint32_t label) {
    const float harmless = 5; /* bits */
    float *doubt = doubt_of(with->whole->classes, with->width, view->claimed);
    if (view->claimed == label)
        *doubt = *doubt * 0.9f + LEAST_SHARE;
    else
        *doubt += (1 + *doubt) * MAX(view->claim - harmless, 0) * 0.1f;
}

/* The blend follows the gradient of the log loss, normalised by its running size. */
INLINE void learn_blend(const blender *with, const opinion *view, uint32_t label, float pace) {
    vf expected = v_zero();
    for (uint32_t c = 0; c < with->n_classes; c++)
        expected = v_mul_add(v_set(view->odds[c][BLENDED]), v_load(view->scores[c]), expected);
    vf gradient = v_sub(v_load(view->scores[label]),
                        v_mul(expected, v_set(v_lane(view->inverse_total, BLENDED))));
    float *blend = with->whole->blend[view->band],
          *mean_square = with->whole->mean_square[view->band];
    vf size = v_load(mean_square);
    static const float rates[BANDS] = {0.003f, 0.001f, 0.001f, 0.001f, 0.001f};
    vf rate = v_div(v_set(rates[view->band] * pace), v_sqrt(size));
    vf step = v_clamp(v_mul(gradient, rate), -0.02f, 0.02f);
    static const float ceilings[2][LANES] = {
        {8, 8, 8, 8, 8, 8, 8, 2},
        {[LEAF_LINEAR] = 0.05f,
         [LEAF_ROWS] = 8,
         [STREAM_ROWS] = 0.1f,
         [STREAM_BAYES] = 8,
         [RARE_CLASS] = 2},
    };
    vf most = v_load(ceilings[view->band == RUN_BAND]);
    if (EHT_WITHOUT)
        most = v_mul(most, LANE_CONSTANTS(USES(0), USES(1), USES(2), USES(3), USES(4), USES(5),
                                          USES(6), USES(7)));
    v_store(blend, v_min(v_max(v_add(v_load(blend), step), v_zero()), most));
    v_store(mean_square, v_mul_add(v_sub(v_mul_add(gradient, gradient, v_set(1e-4f)), size),
                                   v_set(0.01f), size));
}

/* Steps shrink with experience, but never so far that a change cannot be followed. */
INLINE float slowing(float experience) {
    return v_first(v_max(v_set(1 / sqrtf(1 + experience)), v_set(0.05f)));
}

/* Done once for each turn of the latest rows. The mean reaches back about 32,000 rows. */
static void average_linear(const blender *with) {
    vf rate = v_set(CLAMP(STREAM_SKETCHES / with->whole->rows, 0x1p-11f, 1));
    for (uint32_t c = 0; c < with->n_classes; c++) {
        const float *now = (float *)stream_class(with->whole->classes, with->width, c);
        float *mean = (float *)lasting_class(with->whole->classes, with->width, c);
        for (size_t at = 0; at < LANES + with->width; at += LANES) {
            vf gap = v_sub(v_load(now + at), v_load(mean + at));
            gap = v_keep(v_less(v_set(LEAST_SHARE), v_abs(gap)), gap);
            v_store(mean + at, v_mul_add(gap, rate, v_load(mean + at)));
        }
    }
}

INLINE void learn_stream(const blender *with, shape form, const opinion *view, prepared in,
                         uint32_t label, float pace) {
    stream *whole = with->whole;
    float rate = 3.8f * slowing(whole->rows / 10) * in.extent->inverse_length;
    vf rates = v_mul(LANE_CONSTANTS([STREAM_LINEAR] = 1), v_set(rate * pace));
    for (uint32_t c = 0; c < with->n_classes; c++) {
        class_state *state = stream_class(whole->classes, with->width, c);
        float step = nudge_class(state, view, c, c == label, rates, STREAM_LINEAR);
        if (USES(STREAM_LINEAR)) linear_step(form, weights_of(state), in, step);
    }
    /* Naive Bayes soon needs only a sample of a class's rows. */
    class_entry *entry = leaf_entry(whole->bayes, label);
    const uint16_t sample_period = 13;
    if (entry->mass < 128 || ++entry->rows_since_halving >= sample_period) {
        entry->rows_since_halving = 0;
        observe(&stream_bayes, form, entry, in.row, in.chosen, pace, SPIKE_REACH);
        if (entry->mass > 1024)
            leaf_halve(whole->bayes, entry), leaf_refresh(whole->bayes, &stream_bayes);
    }
    whole->labels[whole->ring.next] = (float)label;
    remember(form, stream_sketches(whole), in);
    if (USES(LASTING_LINEAR) && !whole->ring.next) average_linear(with);
}

INLINE void learn_leaf(const blender *with, shape form, leaf *reached, const opinion *view,
                       prepared in, uint32_t label, float pace) {
    float error = 1 - view->odds[label][LEAF_LINEAR] * v_lane(view->inverse_total, LEAF_LINEAR);
    float squared_error = annex_of_leaf(reached)->squared_error;
    annex_of_leaf(reached)->squared_error += error * error;
    float rate = 1.6f * slowing(squared_error) * in.extent->inverse_length;
    vf rates = v_mul(v_mul_add(LANE_CONSTANTS([LEAF_LINEAR] = 1), v_set(rate),
                               LANE_CONSTANTS([LEAF_COUNTS] = 0.008f)),
                     v_set(pace));
    for (uint32_t k = 0; k < reached->n_classes; k++) {
        class_state *state = &annex_of(reached, k)->state;
        float step = nudge_class(state, view, leaf_entry(reached, k)->label, k == view->taught,
                                 rates, LEAF_LINEAR);
        if (USES(LEAF_LINEAR)) linear_step(form, weights_of(state), in, step);
    }
    class_annex *annex = annex_of(reached, view->taught);
    /* Where a class has long been settled, ever fewer of its rows are kept, so that they span its
     * history and not its last minute. A row that surprises is always kept. */
    float interval = MIN((float)leaf_entry(reached, view->taught)->seen /
                             (with->capacity * with->whole->usual.weight),
                         1024);
    if (++annex->passed_over < interval && view->odds[label][BLENDED] > WINNING_ODDS &&
        strangeness(with, view) < 1.5f)
        return;
    annex->passed_over = 0;
    remember(form,
             (sketches){(uint8_t *)(weights_of(&annex->state) + with->width), &annex->ring, NULL,
                        with->capacity},
             in);
}

/* A full tree whose error has leapt is put on trial. True if it has just been pruned. */
INLINE bool watch_error(tree *self, stream *whole, float error) {
    whole->latest_error += (error + LEAST_SHARE - whole->latest_error) * 0x1p-8f;
    whole->usual.error += (whole->latest_error - whole->usual.error) * 0x1p-12f;
    if (UNLIKELY(whole->until_verdict)) {
        if (--whole->until_verdict) return false;
        prune_refuted(self);
        whole->usual.error = whole->latest_error;
        return true;
    }
    if (UNLIKELY(whole->latest_error > whole->usual.error + 0.2f) &&
        self->memory.held > self->max_bytes / 4 * 3) {
        prune_doubt(self);
        whole->until_verdict = self->n_leaves * 16;
    }
    return false;
}

INLINE void run_blend_as(eht_model *model, const block *rows, const eht_answers *answers,
                         shape form) {
    tree *self = model->trees;
    const blender with = blender_for(model);
    const block in = *rows;
    const eht_answers out = answers ? *answers : (eht_answers){0};
    uint16_t exits[ROUTED_ROWS];
    opinion view;
    choices chosen;
    for (uint32_t i = 0; i < in.count; i++)
        prepare(form, prepared_row(form, block_row(&in, i), NULL));
    for (uint32_t i = 0; i < in.count && !self->memory.failed;) {
        const uint16_t *exit = exits;
        for (uint32_t end = route(self, rows, i, exits); i < end;) {
            const step *now = &in.steps[i];
            prepared row = prepared_row(form, block_row(&in, i++), &chosen);
            read_choices(form, row.row, &chosen);
            block_prefetch(&in, now);
            uint32_t index = *exit++ - LEAF_EXIT;
            consult(&with, form, self->leaves[index].leaf, row, now->label, &view);
            if (now->answer != NO_ANSWER) answer(&with, &view, row.row, &out, now->answer);
            if (now->weight == 0) continue;
            float pace = track_usual(with.whole, &view, now->weight);
            if (UNLIKELY(view.claim)) judge_claim(&with, &view, now->label);
            track_runs(with.whole, &view, now->label);
            learn_blend(&with, &view, now->label, pace);
            learn_stream(&with, form, &view, row, now->label, pace);
            bool new_class = view.taught == self->leaves[index].leaf->n_classes;
            if (UNLIKELY(new_class) && !tree_add_class(self, index, now->label)) return;
            learn_leaf(&with, form, self->leaves[index].leaf, &view, row, now->label, pace);
            bool changed =
                learn_at_leaf(self, NULL, form, index, entries_of(self->leaves[index].leaf),
                              view.taught, row.row, &chosen, now, SPIKE_REACH);
            changed |= watch_error(self, with.whole, view.odds[now->label][BLENDED] < WINNING_ODDS);
            if (changed || (UNLIKELY(new_class) && prune_to(self, self->max_bytes))) break;
        }
    }
}

static void run_blend(eht_model *model, const block *rows, const eht_answers *answers) {
    shape form = model->trees->leaves[0].leaf->shape;
#define RUN(fixed) run_blend_as(model, rows, answers, fixed)
    WITH_FIXED_SHAPE(form, RUN);
#undef RUN
}
