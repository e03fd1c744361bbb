/* A model is an encoder, some trees, and a learner that runs blocks of rows through them. */
#ifndef EHT_MODEL_H
#define EHT_MODEL_H

#include "block.h"
#include "tree.h"

typedef struct {
    const predictor *predictor;
    eht_leaf_state (*leaf_state)(const tree *owner, const leaf *candidate);
    tolerance tolerance;
    uint32_t block_rows; /* the most that `run` should get at once */
    void (*run)(eht_model *model, const block *rows, const eht_answers *answers);
    /* `row` is in the leaf's own layout. */
    void (*explain)(const eht_model *model, const leaf *reached, const float *row,
                    eht_reasons *reasons);

    /* The rest is for a learner with state besides one tree, and may be NULL. */
    uint32_t (*row_floats)(const schema *known); /* room that it needs after each encoded row */
    uint32_t (*count_trees)(const eht_config *config);
    /* The most that its state holds, and the most that one leaf does. */
    uint64_t (*state_bytes)(const eht_config *config, const schema *most);
    uint64_t (*leaf_bytes)(const eht_config *config, const schema *most);
    /* Sets up `state` from the model's heap, and plants the trees. */
    void (*start)(eht_model *model);
    void (*stop)(eht_model *model);
    void (*reshape)(eht_model *model, const schema *old);
    void (*rescale)(eht_model *model, const rescaling *changes, uint32_t count);
    void (*archive)(eht_model *model, archive *file);
} learner;

struct eht_model {
    eht_config config;
    const learner *learner;
    encoder encoder;
    tree_rules rules;
    tree *trees; /* each owns an equal share of the budget */
    uint32_t n_trees;
    void *state;
    heap memory; /* of the state */
    uint64_t rows_learned;
};

extern const learner lmht_learner, gaht_learner, compact_learner, forest_learner;
extern const predictor bayes_predictor;

/* The least max_bytes that holds a schema at its worst: every number Gaussian, every category
 * admitted, and every class in one leaf. */
uint64_t model_least_bytes(const eht_config *config, schema most);
bool model_failed(const eht_model *self);
bool model_wants_category(const eht_model *self, uint32_t nominal, double key);
/* Extends the schema by whatever a row about to be learned brings: features, categories, or a
 * class if *label is -1. */
void model_admit(eht_model *self, binding *bound, const double *row, int32_t *label);
/* Encodes anew the features that have strayed, and converts all that was learned about them. */
void model_rescale(eht_model *self);
/* Encodes the first row and hands it to `use`. */
eht_status model_with_row(eht_model *self, const eht_rows *rows,
                          void (*use)(eht_model *model, const float *row, void *context),
                          void *context);

#endif
