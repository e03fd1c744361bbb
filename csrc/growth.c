#include "growth.h"

#include "kernel.h"
#include "prune.h"

#define LEAST_MERIT 1e-5f  /* the precision of the logarithms */
#define RECENT_PERIODS 4   /* grace periods that a leaf's recent weights reach back */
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

static void forget_old_rows(const tree *self, leaf *candidate) {
    double recent = 0, most = RECENT_PERIODS * self->rules->config->grace_period;
    for (uint32_t k = 0; k < candidate->n_classes; k++) recent += leaf_entry(candidate, k)->recent;
    for (uint32_t k = 0; recent > most && k < candidate->n_classes; k++) {
        class_entry *entry = leaf_entry(candidate, k);
        double kept = entry->recent * (most / recent);
        entry->recent = kept > 1e-12 ? (float)kept : 0;
    }
}

static float share_on_side(const split *chosen, uint32_t k, bool right) {
    float left = chosen->left[k] + (chosen->test.missing_right ? 0 : chosen->missing[k]);
    float share = CLAMP(right ? 1 - left : left, 0, 1);
    return share < LEAST_INHERITED_SHARE ? 0 : share;
}

/* Makes inherited statistics agree with the test above them, or it would seem worth repeating. */
static void confine(const tree *self, const leaf *child, class_entry *entry, const test *question,
                    bool right, float missing_share) {
    const shape *form = &child->shape;
    const categories *known = &self->rules->encoder->categories;
    int32_t place;
    for (uint32_t lane = 0; lane < form->gaussian * LANES; lane++) {
        entry_gaussians(entry)[lane / LANES].low[lane % LANES] = FAR;
        entry_gaussians(entry)[lane / LANES].high[lane % LANES] = -FAR;
    }
    if (!leaf_place(child, question->feature, &place)) return;
    if (place < 0) {
        float *counts = entry_categories(entry, form);
        uint32_t chosen = (uint32_t)question->threshold;
        for (uint32_t i = 0; right && i < known->count; i++)
            if (known->list[i].nominal == known->list[chosen].nominal) counts[i] = 0;
        counts[chosen] = right ? entry->mass : 0;
    } else if (place >= form->gaussian * LANES) {
        entry_counters(entry, form->gaussian)[place - form->gaussian * LANES] =
            right ? entry->mass : 0;
    } else {
        gaussians *group = entry_gaussians(entry) + place / LANES;
        uint32_t i = (uint32_t)place % LANES;
        float mean = group->mean[i], threshold = question->threshold;
        if (isfinite(threshold))
            group->mean[i] = right ? MAX(mean, threshold) : MIN(mean, threshold);
        group->weight[i] = entry->mass * (1 - MIN(missing_share, 1));
        if (group->weight[i] == 0) group->mean[i] = group->squares[i] = 0;
    }
}

static leaf *make_child(tree *self, const leaf *parent, const split *chosen, bool right) {
    const predictor *kind = self->rules->predictor;
    uint32_t n_classes = 0;
    for (uint32_t k = 0; k < parent->n_classes; k++)
        n_classes += share_on_side(chosen, k, right) > 0;
    leaf *child = tree_new_leaf(self, parent, &chosen->test, n_classes);
    if (!child) return NULL;
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        float share = share_on_side(chosen, k, right);
        if (share == 0) continue;
        const class_entry *gift = leaf_entry(parent, k);
        class_entry *entry = leaf_entry_for(child, gift->label);
        entry->weight = MAX((gift->seen > 0 ? gift->seen : gift->weight) * share, 1e-12);
        entry->recent = gift->recent > 1e-12f ? gift->recent * share : 0;
        if (!kind->inherited_rows || gift->mass == 0) continue;
        leaf_absorb(child, entry, parent, gift, MIN(share, kind->inherited_rows / gift->mass));
        float missing = right == chosen->test.missing_right ? chosen->missing[k] / share : 0;
        confine(self, child, entry, &chosen->test, right, missing);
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

bool growth_attempt(tree *self, uint32_t index) {
    const tree_rules *rules = self->rules;
    leaf *parent = self->leaves[index].leaf;
    parent->until_attempt = rules->config->grace_period;
    parent->attempted = self->weight;
    forget_old_rows(self, parent);
    uint32_t classes_seen = 0;
    double evidence = 0; /* inherited weight counts towards the bound, as in MOA */
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        classes_seen += leaf_entry(parent, k)->seen > 0;
        evidence += leaf_entry(parent, k)->weight;
    }
    eht_leaf_state state = rules->leaf_state(self, parent);
    if (classes_seen < 2 || state == EHT_LEAF_DEACTIVATED) return false;

    split chosen;
    double bound = hoeffding_bound(rules->config, classes_seen, evidence);
    double seen = weight_seen(parent);
    bool tie_due = bound < rules->config->tau;
    if (!tie_due && entropy_seen(parent, seen) < bound) return false;
    active_kernel->find_split(self, parent, seen, &chosen);
    float lead = chosen.merit - (state == EHT_LEAF_FAST ? 0 : chosen.runner_up);
    if (!tie_due && lead <= bound) {
        if (rules->pick_features) put_off(parent, rules->config, lead, bound, evidence);
        return false;
    }
    if (chosen.merit < LEAST_MERIT) {
        bool stuck = parent->shape.n_picked; /* on a subset that tells it nothing */
        if (stuck) tree_pick_again(self, index);
        return stuck;
    }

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
