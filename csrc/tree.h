/* The one tree that every model is built from: routing nodes packed into cache lines, with the
 * leaves kept apart (Marron et al. 2017, section III). Nothing here recurses. */
#ifndef EHT_TREE_H
#define EHT_TREE_H

#include "leaf.h"

/* Levels of the tree in one line. Building with 1 shows what the packing is worth. */
#ifndef EHT_LINE_LEVELS
#define EHT_LINE_LEVELS 3
#endif

enum { LINE_EXITS = 1 << EHT_LINE_LEVELS, LEAF_EXIT = 0x8000, MAX_LEAVES = 0x7fff };

/* A subtree in one cache line. Place p has children 2p and 2p + 1; places 1 to 7 are nodes, at
 * index p - 1, and places 8 to 15 are exits. An unused node sends every row left. */
typedef struct {
    float thresholds[7];
    uint16_t features[7];
    uint16_t exits[8];                    /* another line, or LEAF_EXIT plus a leaf's index */
    uint8_t used, nominal, missing_right; /* a bit for each place */
    uint8_t padding[3];
} line;

_Static_assert(sizeof(line) == 64, "a line fills a cache line");

typedef union {
    leaf *leaf;
    uint64_t same_size_on_32_bits;
} leaf_slot;

typedef struct tree tree;

/* What the trees of one model share. */
typedef struct {
    const eht_config *config;
    const encoder *encoder;
    const predictor *predictor;
    /* Which split test a leaf gets now. */
    eht_leaf_state (*leaf_state)(const tree *owner, const leaf *candidate);
    /* Forests: writes a new leaf's features to `picked`, ascending, and returns how many, or 0 for
     * all. `parent` and its test are NULL unless the leaf comes from a split. */
    uint32_t (*pick_features)(tree *owner, const leaf *parent, const test *question,
                              uint16_t *picked);
} tree_rules;

struct tree {
    line *lines; /* the root is place 1 of line 0 */
    leaf_slot *leaves;
    const tree_rules *rules;
    uint32_t n_lines, n_leaves;
    bool tests_nominals;
    double weight; /* learned so far; the tree's clock */
    uint64_t random;
    uint64_t max_bytes;
    heap memory;
};

/* A tree as a list in preorder: the form in which it is pruned, stored and shown. */
typedef struct {
    leaf *leaf; /* NULL for an inner node */
    test test;
} listed_node;

INLINE uint32_t tree_count_nodes(const tree *self) {
    return self->n_leaves ? 2 * self->n_leaves - 1 : 0;
}

/* What the lines and the index of leaves hold for a tree of one leaf. */
uint64_t tree_least_bytes(void);
/* Makes a leaf, born now, that is not yet in the tree. NULL without memory. */
leaf *tree_new_leaf(tree *self, const leaf *parent, const test *question, uint32_t n_classes);
/* Starts an empty tree as one leaf. */
void tree_plant(tree *self);
/* Frees everything, and leaves an empty tree. */
void tree_clear(tree *self);
/* Puts the test in the place of a leaf, which the caller frees. */
void tree_split(tree *self, uint32_t index, const test *question, leaf *left, leaf *right);
/* The caller frees the list. NULL, with the heap marked as failed, without memory. */
listed_node *tree_list(tree *self);
/* Replaces the structure with that of a list, and takes over its leaves. */
void tree_build(tree *self, const listed_node *nodes, uint32_t count);
/* Makes room in a leaf for a class. The leaf may move. NULL without memory. */
class_entry *tree_add_class(tree *self, uint32_t index, uint32_t label);
/* Gives a leaf of a forest a new subset of features. It keeps its class weights. */
void tree_pick_again(tree *self, uint32_t index);
/* Brings every leaf from the `old` schema to the encoder's present one. */
void tree_reshape(tree *self, const schema *old);
void tree_rescale(tree *self, const rescaling *changes, uint32_t count);
void tree_archive(tree *self, archive *file);

#endif
