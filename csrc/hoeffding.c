/* LMHT and GAHT: one tree with adaptive naive Bayes leaves, under either growth rule. */
#include "kernel.h"

const predictor bayes_predictor = {.variance_prior = 0.03f,
                                   .variance_floor = 1e-5f,
                                   .unknown_variance = 1e6f,
                                   .least_branch = 0.01f};

static void run(eht_model *model, const block *rows, const eht_answers *answers) {
    active_kernel->run_bayes(model, rows, answers);
}

static void explain(const eht_model *model, const leaf *reached, const float *row,
                    eht_reasons *reasons) {
    active_kernel->explain_bayes(model, reached, row, reasons);
}

/* The scale only sets the variance floor, so it may be loose. */
#define SINGLE_TREE(rule)                                                                          \
    {                                                                                              \
        .predictor = &bayes_predictor, .leaf_state = rule, .block_rows = 64, .run = run,           \
        .explain = explain,                                                                        \
        .tolerance = {.sample_period = 251, .eager_samples = 16, .ratio = 4, .shift = 8},          \
    }

const learner lmht_learner = SINGLE_TREE(hoeffding_state);
const learner gaht_learner = SINGLE_TREE(gaht_state);
