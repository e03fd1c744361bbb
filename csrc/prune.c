/* Cost-complexity pruning on the leaves' recent rows. A subtree is worth the bits that it saves in
 * coding their labels, and is kept if that beats a price for each byte; bisection finds the lowest
 * price that frees enough.
 *
 * Every class weighs the same in all, however long ago its rows came. So a rule that has changed
 * loses its worth, and a fault seen once, long ago, does not. */
#include "prune.h"

/* A turn is a grace period for every leaf. Recent rows count half after this many turns, so busy
 * leaves weigh more; and no leaf's reach back more than RECENT_PERIODS of its own. */
#define RECENT_TURNS 2
#define RECENT_PERIODS 32
#define DOUBT (1 / 64.0)
#define REFUTED_BELOW 0.6 /* of the worth of an average byte in a tree that made no errors */
#define LOWEST_PRICE 1e-18
#define BISECTIONS 14

typedef struct {
    float loss;   /* as one leaf */
    float bytes;  /* as one leaf */
    uint32_t end; /* the node after its subtree */
    bool collapse;
    double best_loss, best_bytes; /* at the price being tried */
} appraisal;

static double freshness(const tree *self, const leaf *candidate) {
    double turn = self->rules->config->grace_period * self->n_leaves;
    return 1 / (1 + MAX(self->weight - candidate->attempted, 0) / (RECENT_TURNS * turn));
}

static void scale_recent(const leaf *aged, double factor) {
    for (uint32_t k = 0; k < aged->n_classes; k++) {
        class_entry *entry = leaf_entry(aged, k);
        entry->recent = entry->recent * factor > 1e-12 ? (float)(entry->recent * factor) : 0;
    }
}

void prune_age_leaf(const tree *self, leaf *aged) {
    double recent = 1e-30, most = RECENT_PERIODS * self->rules->config->grace_period;
    for (uint32_t k = 0; k < aged->n_classes; k++) recent += leaf_entry(aged, k)->recent;
    scale_recent(aged, MIN(freshness(self, aged), most / recent));
    aged->attempted = self->weight;
}

static double times_log(double share) { return share > 1e-30 ? share * log2_of((float)share) : 0; }

/* `stack` has a row of class weights for each subtree that waits for its parent; -1 is absent. */
static void appraise(const tree *self, const listed_node *nodes, appraisal *values, float *stack) {
    uint32_t n_classes = self->rules->encoder->schema.n_classes, count = tree_count_nodes(self);
    double totals[EHT_MAX_CLASSES] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const leaf *candidate = nodes[i].leaf;
        for (uint32_t k = 0; candidate && k < candidate->n_classes; k++)
            totals[leaf_entry(candidate, k)->label] +=
                leaf_entry(candidate, k)->recent * freshness(self, candidate);
    }
    const leaf *sample = NULL;
    for (uint32_t i = count, depth = 0; i--;) {
        depth = nodes[i].leaf ? depth + 1 : depth - 1;
        float *weights = stack + (size_t)(depth - 1) * n_classes;
        if (nodes[i].leaf) {
            sample = nodes[i].leaf;
            for (uint32_t label = 0; label < n_classes; label++) weights[label] = -1;
            for (uint32_t k = 0; k < sample->n_classes; k++) {
                const class_entry *entry = leaf_entry(sample, k);
                weights[entry->label] = (float)(entry->recent * freshness(self, sample) /
                                                (totals[entry->label] + 1e-30));
            }
        }
        double total = 0, loss = 0;
        uint32_t present = 0;
        for (uint32_t label = 0; label < n_classes; label++) {
            float other = nodes[i].leaf ? -1 : weights[n_classes + label];
            if (other >= 0) weights[label] = MAX(weights[label], 0) + other;
            if (weights[label] < 0) continue;
            present++;
            total += weights[label];
            loss -= times_log(weights[label]);
        }
        values[i].loss = (float)(loss + times_log(total));
        values[i].bytes = (float)heap_charge(sample->first_entry + present * sample->entry_bytes);
        values[i].end = nodes[i].leaf ? i + 1 : values[values[i + 1].end].end;
    }
}

/* Marks what to collapse at a price, and returns the bytes that the leaves would then hold. */
static double choose(const listed_node *nodes, appraisal *values, uint32_t count, double price) {
    for (uint32_t i = count; i--;) {
        appraisal *node = &values[i];
        node->best_loss = node->loss;
        node->best_bytes = node->bytes;
        if (nodes[i].leaf) continue;
        const appraisal *left = node + 1, *right = &values[left->end];
        double loss = left->best_loss + right->best_loss;
        double bytes = left->best_bytes + right->best_bytes;
        node->collapse = node->loss - loss <= price * MAX(bytes - node->bytes, 1);
        if (node->collapse) continue;
        node->best_loss = loss;
        node->best_bytes = bytes;
    }
    return values[0].best_bytes;
}

/* The merged leaf inherits only recent rows, so it needs fresh evidence to split again. */
static leaf *merged(tree *self, leaf *left, leaf *right) {
    const predictor *kind = self->rules->predictor;
    uint32_t n_classes = left->n_classes;
    for (uint32_t k = 0; k < right->n_classes; k++)
        n_classes += !leaf_find(left, leaf_entry(right, k)->label);
    leaf *parent = tree_new_leaf(self, NULL, NULL, n_classes);
    for (int side = 0; parent && side < 2; side++) {
        const leaf *child = side ? right : left;
        for (uint32_t k = 0; k < child->n_classes; k++) {
            const class_entry *gift = leaf_entry(child, k);
            class_entry *entry = leaf_entry_for(parent, gift->label);
            entry->weight += MAX(gift->recent, 1e-12);
            entry->recent += gift->recent;
            float rows = (float)self->rules->config->grace_period;
            if (kind->variance_prior)
                leaf_absorb(parent, entry, child, gift, gift->mass > rows ? rows / gift->mass : 1);
        }
    }
    heap_release(&self->memory, parent ? NULL : right);
    if (!parent) return left;
    parent->attempted = MAX(left->attempted, right->attempted);
    if (kind->bequeath) kind->bequeath(parent, left, right, NULL, false);
    leaf_refresh(parent, kind);
    heap_release(&self->memory, left);
    heap_release(&self->memory, right);
    return parent;
}

static void collapse_marked(tree *self, listed_node *nodes, const appraisal *values) {
    uint32_t count = tree_count_nodes(self), kept = 0;
    for (uint32_t i = 0; i < count; kept++) {
        uint32_t end = !nodes[i].leaf && values[i].collapse ? values[i].end : i + 1;
        for (uint32_t j = end - 1; j-- > i;)
            if (!nodes[j].leaf)
                nodes[j].leaf = merged(self, nodes[j + 1].leaf, nodes[values[j + 1].end].leaf);
        nodes[kept] = nodes[i];
        i = end;
    }
    tree_build(self, nodes, kept);
}

/* `least_worth` is a floor on the price, as a share of the whole tree's loss for each byte. */
static void prune_once(tree *self, double share_kept, double least_worth) {
    uint32_t count = tree_count_nodes(self), deepest = 0;
    listed_node *nodes = tree_list(self);
    if (!nodes) return;
    for (uint32_t i = count, depth = 0; i--;) {
        depth = nodes[i].leaf ? depth + 1 : depth - 1;
        deepest = MAX(deepest, depth);
    }
    size_t stack_floats = (size_t)deepest * self->rules->encoder->schema.n_classes;
    appraisal *values = malloc(count * sizeof *values + stack_floats * sizeof(float));
    self->memory.failed |= !values;
    if (values) {
        appraise(self, nodes, values, (float *)(values + count));
        double target = 0, low = LOWEST_PRICE, high = 1e4;
        for (uint32_t i = 0; i < count; i++) target += nodes[i].leaf ? values[i].bytes : 0;
        for (int i = 0; i < BISECTIONS; i++) {
            double price = sqrt(low * high);
            *(choose(nodes, values, count, price) <= target * share_kept ? &high : &low) = price;
        }
        choose(nodes, values, count, MAX(high, least_worth * values[0].loss / target));
        collapse_marked(self, nodes, values);
    }
    free(values);
    free(nodes);
}

bool prune_to(tree *self, uint64_t max_bytes) {
    bool pruned = false;
    while ((self->memory.held > max_bytes || self->n_leaves >= MAX_LEAVES) && self->n_leaves > 1 &&
           !self->memory.failed) {
        prune_once(self, MIN((double)max_bytes / self->memory.held, 1) * 15 / 16, 0);
        pruned = true;
    }
    return pruned;
}

void prune_doubt(tree *self) {
    for (uint32_t i = 0; i < self->n_leaves; i++) scale_recent(self->leaves[i].leaf, DOUBT);
}

void prune_refuted(tree *self) { prune_once(self, 1, REFUTED_BELOW); }
