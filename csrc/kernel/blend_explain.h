/* Which of CompactGAHT's predictors and features carried an answer. */

static void add_linear_evidence(shape form, const class_state *state, prepared in, float factor,
                                float *features) {
    const float *weights = weights_of(state);
    for (uint32_t lane = 0; lane < form.n_numbers; lane++)
        features[lane] += factor * weights[lane] * in.inputs[lane];
    for (int32_t j = 1; j <= form.n_nominals; j++)
        if (in.row[-j] >= 0)
            features[form.n_numbers + j - 1] +=
                factor * weights[form.groups * LANES + (int32_t)in.row[-j]];
}

/* A feature's evidence is its terms in the linear models and naive Bayes, plus its part in making
 * the answer's nearest row nearer than the rival's. */
static void explain_blend(const eht_model *model, const leaf *reached, const float *row,
                          eht_reasons *reasons) {
    const blender with = blender_for(model);
    shape form = reached->shape;
    choices chosen;
    read_choices(form, row, &chosen);
    prepared in = prepared_row(form, row, &chosen);
    opinion view;
    prepare(form, in);
    consult(&with, form, reached, in, 0, &view);
    int32_t pair[2] = {reasons->answer = likeliest(&with, &view, -1)};
    pair[1] = reasons->rival = likeliest(&with, &view, pair[0]);
    if (pair[1] < 0) return;
    const float *blend = with.whole->blend[view.band];
    for (int lane = 0; lane < LANES; lane++)
        reasons->predictors[lane] =
            blend[lane] * (view.scores[pair[0]][lane] - view.scores[pair[1]][lane]);
    bool both_in_leaf = leaf_find(reached, pair[0]) && leaf_find(reached, pair[1]);
    /* The slope of the nearness score, in bits for each unit of distance. */
    float slope = 4 * LOG2_E / (v_least(view.nearest) + with.softening + DEVIATION);
    const leaf *all = with.whole->bayes;
    float bayes_lead = v_sum(v_sub(likelihood(form, leaf_entry(all, pair[0]), row, &chosen),
                                   likelihood(form, leaf_entry(all, pair[1]), row, &chosen))) /
                       2;
    float bayes_say = reasons->predictors[STREAM_BAYES] + reasons->predictors[RARE_CLASS];
    for (int side = 0; side < 2; side++) {
        float sign = side ? -1 : 1;
        if (bayes_lead)
            add_evidence(model, all, leaf_entry(all, pair[side]), row,
                         sign * bayes_say / bayes_lead, reasons->features);
        add_linear_evidence(form, stream_class(with.whole->classes, with.width, pair[side]), in,
                            sign * blend[STREAM_LINEAR], reasons->features);
        if (view.lasting)
            add_linear_evidence(form, lasting_class(with.whole->classes, with.width, pair[side]),
                                in, sign * blend[LASTING_LINEAR], reasons->features);
        for (uint32_t k = 0; both_in_leaf && k < reached->n_classes; k++) {
            if (leaf_entry(reached, k)->label != pair[side]) continue;
            add_linear_evidence(form, &annex_of(reached, k)->state, in, sign * blend[LEAF_LINEAR],
                                reasons->features);
            sketches_apportion(sketches_of(reached, k), in.sketch, -sign * slope * blend[LEAF_ROWS],
                               reasons->features);
        }
    }
}
