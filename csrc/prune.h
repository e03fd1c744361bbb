/* Keeping a tree inside its budget by collapsing the subtrees that earn their bytes least. */
#ifndef EHT_PRUNE_H
#define EHT_PRUNE_H

#include "tree.h"

/* If the tree holds more than `max_bytes`, or has MAX_LEAVES leaves, frees a sixteenth more than
 * it must, so that pruning stays rare. Returns whether it pruned, which renumbers the leaves. */
bool prune_to(tree *self, uint64_t max_bytes);

#endif
