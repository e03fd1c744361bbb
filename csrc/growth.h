/* When and how a leaf splits. */
#ifndef EHT_GROWTH_H
#define EHT_GROWTH_H

#include "tree.h"

/* A leaf's best test. Merits are information gains in bits; 0 means that there is none. */
typedef struct {
    float merit, runner_up; /* runner_up is the best merit of any other feature */
    test test;
    float right[EHT_MAX_CLASSES]; /* by entry, the share of the class that goes right */
} split;

/* The two growth rules. Every leaf of a Hoeffding tree gets the Hoeffding test; GAHT chooses by
 * the leaf's share of the traffic (Garcia-Martin et al. 2021, equation 2). */
eht_leaf_state hoeffding_state(const tree *owner, const leaf *candidate);
eht_leaf_state gaht_state(const tree *owner, const leaf *candidate);

/* Call when a leaf's grace period is over. True if rows must now be routed again. */
bool growth_attempt(tree *self, uint32_t index);

#endif
