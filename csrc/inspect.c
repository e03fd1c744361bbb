/* A model's trees, and its reasons for an answer, in the caller's units. */
#include "model.h"

double eht_category(const eht_model *model, uint32_t number, uint32_t *nominal) {
    const categories *known = &model->encoder.categories;
    if (number >= known->count) return NAN;
    *nominal = known->list[number].nominal;
    return known->list[number].key;
}

uint32_t eht_count_nodes(const eht_model *model, uint32_t index) {
    return index < model->n_trees ? tree_count_nodes(&model->trees[index]) : 0;
}

static eht_node describe_test(const encoder *from, const test *question) {
    if (question->feature < FIRST_NUMBER)
        return (eht_node){.kind = EHT_NODE_NOMINAL,
                          .feature = FIRST_NUMBER - 1u - question->feature,
                          .value = from->categories.list[(uint32_t)question->threshold].key};
    uint32_t lane = question->feature - FIRST_NUMBER;
    return (eht_node){.kind = EHT_NODE_NUMBER,
                      .feature = lane,
                      .value = question->threshold / from->scale[lane] + from->origin[lane],
                      .missing_right = question->missing_right};
}

eht_status eht_list_nodes(const eht_model *model, uint32_t index, eht_node *nodes,
                          double *weights) {
    if (index >= model->n_trees) return EHT_BAD_ARGUMENT;
    tree *shown = &model->trees[index];
    listed_node *listed = model_failed(model) ? NULL : tree_list(shown);
    if (!listed) return EHT_NO_MEMORY;
    for (size_t i = 0; i < tree_count_nodes(shown); i++) {
        const leaf *reached = listed[i].leaf;
        nodes[i] = reached ? (eht_node){.state = model->rules.leaf_state(shown, reached)}
                           : describe_test(&model->encoder, &listed[i].test);
        for (uint32_t k = 0; reached && weights && k < reached->n_classes; k++) {
            const class_entry *entry = leaf_entry(reached, k);
            weights[i * model->encoder.schema.n_classes + entry->label] = entry->weight;
        }
    }
    free(listed);
    return EHT_OK;
}

typedef struct {
    tree *tree;
    eht_reasons *reasons;
} question;

static void explain_row(eht_model *model, const float *row, void *context) {
    const question *asked = context;
    listed_node *nodes = tree_list(asked->tree);
    if (!nodes) return;
    uint32_t at = 0;
    while (!nodes[at].leaf) {
        const test *node = &nodes[at++].test;
        bool right = test_sends_right(node, row[node->feature - FIRST_NUMBER]);
        for (int unskipped = right; unskipped; at++) unskipped += nodes[at].leaf ? -1 : 1;
    }
    const leaf *reached = nodes[at].leaf;
    free(nodes);
    asked->reasons->leaf = at;

    const shape *form = &reached->shape;
    if (!form->n_picked) {
        model->learner->explain(model, reached, row, asked->reasons);
        return;
    }
    float *own = malloc((form->n_nominals + form->groups * LANES + 1u) * sizeof(float));
    asked->tree->memory.failed |= !own;
    if (!own) return;
    for (int32_t place = -form->n_nominals; place < form->groups * LANES; place++)
        own[form->n_nominals + place] =
            place < form->n_numbers ? row[(int32_t)leaf_feature(reached, place) - FIRST_NUMBER]
                                    : NAN;
    model->learner->explain(model, reached, own + form->n_nominals, asked->reasons);
    free(own);
}

eht_status eht_explain(eht_model *model, const eht_rows *rows, uint32_t index,
                       eht_reasons *reasons) {
    if (!eht_count_nodes(model, index)) return EHT_BAD_ARGUMENT;
    *reasons = (eht_reasons){.answer = -1, .rival = -1, .features = reasons->features};
    return model_with_row(model, rows, explain_row, &(question){&model->trees[index], reasons});
}
