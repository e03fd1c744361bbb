/* Keeping a tree inside its budget by collapsing the subtrees that earn their bytes least. */
#ifndef EHT_PRUNE_H
#define EHT_PRUNE_H

#include "tree.h"

/* If the tree holds more than `max_bytes`, or has MAX_LEAVES leaves, frees a sixteenth more than
 * it must, so that pruning stays rare. Returns whether it pruned, which renumbers the leaves. */
bool prune_to(tree *self, uint64_t max_bytes);

/* Fades a leaf's recent weights for the time since it was last aged. */
void prune_age_leaf(const tree *self, leaf *aged);

/* After a sudden change: lets the rows to come outweigh each leaf's recent ones. */
void prune_doubt(tree *self);
/* Then collapses, whatever the budget, the subtrees that those rows show to explain little. A tree
 * that only gave way leaf by leaf would learn the new rule once under each obsolete test. */
void prune_refuted(tree *self);

#endif
