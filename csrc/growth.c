#include "growth.h"

#include "kernel.h"
#include "prune.h"

#define LEAST_MERIT 1e-5f  /* the precision of the logarithms */
#define LEAD_ALLOWANCE 0.2 /* of the bound: what a lead may gain by the next search */
#define LEAST_INHERITED_SHARE 1e-3

static double weight_seen(const leaf *candidate) {
    double seen = 0;
    for (uint32_t k = 0; k < candidate->n_classes; k++) seen += leaf_entry(candidate, k)->seen;
    return seen;
}

eht_leaf_state hoeffding_state(const tree *owner, const leaf *candidate) {
    (void)owner, (void)candidate;
    return EHT_LEAF_HOEFFDING;
}

eht_leaf_state gaht_state(const tree *owner, const leaf *candidate) {
    const eht_config *config = owner->rules->config;
    double seen = weight_seen(candidate);
    double even_share = (owner->weight - candidate->born) / owner->n_leaves;
    if (seen < config->deactivate_below * even_share) return EHT_LEAF_DEACTIVATED;
    return seen > config->grow_fast_above * even_share ? EHT_LEAF_FAST : EHT_LEAF_HOEFFDING;
}

static double hoeffding_bound(const eht_config *config, uint32_t n_classes, double weight) {
    double range = log2_of((float)MAX(n_classes, 2));
    return range * sqrt(-log2_of((float)config->delta) / LOG2_E / (2 * weight));
}

static float share_on_side(float share_right, bool right) {
    float share = CLAMP(right ? share_right : 1 - share_right, 0, 1);
    return share < LEAST_INHERITED_SHARE ? 0 : share;
}

/* A child starts with its side's class weights, and no feature statistics. */
static leaf *make_child(tree *self, const leaf *parent, const split *chosen, bool right) {
    const predictor *kind = self->rules->predictor;
    uint32_t n_classes = 0;
    for (uint32_t k = 0; k < parent->n_classes; k++)
        n_classes += share_on_side(chosen->right[k], right) > 0;
    leaf *child = tree_new_leaf(self, parent, &chosen->test, n_classes);
    if (!child) return NULL;
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        float share = share_on_side(chosen->right[k], right);
        if (share == 0) continue;
        const class_entry *gift = leaf_entry(parent, k);
        class_entry *entry = leaf_entry_for(child, gift->label);
        entry->weight = MAX((gift->seen > 0 ? gift->seen : gift->weight) * share, 1e-12);
        entry->recent = gift->recent > 1e-12f ? gift->recent * share : 0;
    }
    if (kind->bequeath) kind->bequeath(child, parent, NULL, &chosen->test, right);
    leaf_refresh(child, kind);
    return child;
}

/* No test can gain more than this. */
static float entropy_seen(const leaf *candidate, double seen) {
    float entropy = 0;
    for (uint32_t k = 0; k < candidate->n_classes; k++) {
        float share = (float)(leaf_entry(candidate, k)->seen / seen);
        if (share > 0x1p-40f) entropy -= share * log2_of(share);
    }
    return entropy;
}

/* A forest's leaves would otherwise search every few rows. This waits until the bound has nearly
 * fallen to the present lead, or to the tie threshold, but no longer than the leaf has learned. */
static void put_off(leaf *candidate, const eht_config *config, double lead, double bound,
                    double evidence) {
    double shrinkage = bound / MAX(lead + LEAD_ALLOWANCE * bound, config->tau);
    double wait = MIN(evidence * (shrinkage * shrinkage - 1), weight_seen(candidate));
    candidate->until_attempt = MAX(candidate->until_attempt, wait);
}

typedef enum { WAIT, SPLIT, PICK_AGAIN } decision;

static decision decide(const tree *self, leaf *parent, split *chosen) {
    const tree_rules *rules = self->rules;
    uint32_t classes_seen = 0;
    double evidence = 0; /* inherited weight counts towards the bound, as in MOA */
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        classes_seen += leaf_entry(parent, k)->seen > 0;
        evidence += leaf_entry(parent, k)->weight;
    }
    eht_leaf_state state = rules->leaf_state(self, parent);
    if (classes_seen < 2 || state == EHT_LEAF_DEACTIVATED) return WAIT;
    double bound = hoeffding_bound(rules->config, classes_seen, evidence);
    double seen = weight_seen(parent);
    bool tie_due = bound < rules->config->tau;
    if (!tie_due && entropy_seen(parent, seen) < bound) return WAIT;
    active_kernel->find_split(self, parent, seen, chosen);
    float lead = chosen->merit - (state == EHT_LEAF_FAST ? 0 : chosen->runner_up);
    if (!tie_due && lead <= bound) {
        if (rules->pick_features) put_off(parent, rules->config, lead, bound, evidence);
        return WAIT;
    }
    if (chosen->merit >= LEAST_MERIT) return SPLIT;
    return parent->shape.n_picked ? PICK_AGAIN : WAIT; /* its subset tells it nothing */
}

bool growth_attempt(tree *self, uint32_t index) {
    const predictor *kind = self->rules->predictor;
    leaf *parent = self->leaves[index].leaf;
    parent->until_attempt = self->rules->config->grace_period;
    prune_age_leaf(self, parent);
    split chosen;
    chosen.merit = INFINITY;
    decision next =
        kind->insist && kind->insist(parent, &chosen.test) ? SPLIT : decide(self, parent, &chosen);
    if (next == PICK_AGAIN) tree_pick_again(self, index);
    if (next != SPLIT) return next == PICK_AGAIN;
    if (kind->review) kind->review(parent, chosen.merit, &chosen.test, chosen.right);
    leaf *left = make_child(self, parent, &chosen, false);
    leaf *right = make_child(self, parent, &chosen, true);
    if (!left || !right) {
        heap_release(&self->memory, left ? left : right);
        return true;
    }
    tree_split(self, index, &chosen.test, left, right);
    heap_release(&self->memory, parent);
    prune_to(self, self->max_bytes);
    return true;
}
