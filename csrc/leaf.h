/* A leaf: one block of memory with an entry for each class that has reached it.
 *
 *   leaf | picked features | predictor's annex | entry, entry, ...
 *   entry: class_entry | Gaussian groups | binary counters | category counters | predictor's annex
 *
 * Statistics run over features within a class, so a row updates one contiguous stretch. */
#ifndef EHT_LEAF_H
#define EHT_LEAF_H

#include "encoder.h"

/* Features have one numbering: its place in an encoded row, plus this. */
enum { FIRST_NUMBER = EHT_MAX_NOMINALS };

/* A class's statistics are halved after this many of its rows, so that float32 keeps counting. */
enum { HALVING_ROWS = 1 << 15 };

#define MOST_WEIGHT 1e30

/* The part of the schema that a leaf observes. */
typedef struct {
    uint16_t n_numbers, n_nominals;
    uint16_t gaussian, groups;
    uint16_t category_groups;
    uint16_t n_picked; /* in a forest, the size of the leaf's feature subset; else 0 */
} shape;

typedef struct {
    float mean[LANES];
    float precision[LANES], log_precision[LANES]; /* caches; precision is log2(e) / variance */
    float weight[LANES];                          /* of the rows that had the feature */
    float squares[LANES];                         /* summed squared distance from the mean */
    float low[LANES], high[LANES];                /* low > high until the leaf sees a value */
} gaussians;

typedef struct {
    double weight;    /* all the evidence for the class, inherited too */
    double seen;      /* learned by this leaf itself; only this counts towards a split */
    float mass;       /* the weight behind the statistics that follow */
    float recent;     /* weight among the leaf's latest rows */
    float log_weight; /* a cache */
    uint16_t label, rows_since_halving;
} class_entry;

typedef struct {
    double until_attempt; /* weight */
    float bayes_lead;     /* weight that naive Bayes got right, less the majority class's */
    uint32_t first_entry, entry_bytes;
    uint16_t n_classes, majority; /* majority is an entry's index, the lowest among equals */
    double born;                  /* the tree's weight when the leaf was made */
    double attempted;             /* and when it last tried to split */
    shape shape;
    uint16_t line, place; /* where the tree keeps it */
    uint32_t annex, entry_annex;
} leaf;

_Static_assert(sizeof(leaf) == 64 && sizeof(class_entry) == 32, "sizes count against the budget");

/* Rows go right if the value is above `threshold` or, for a nominal, equal to it. */
typedef struct {
    float threshold;
    uint16_t feature;
    bool missing_right;
} test;

INLINE bool test_sends_right(const test *question, float value) {
    if (isnan(value)) return question->missing_right;
    return question->feature < FIRST_NUMBER ? value == question->threshold
                                            : value > question->threshold;
}

/* How leaves predict: the constants of their naive Bayes, and whatever else they keep. */
typedef struct {
    /* variance = (squares + variance_prior) / weight + variance_floor; 0 without naive Bayes */
    float variance_prior, variance_floor;
    float unknown_variance; /* of a feature that a class has never had */
    float least_branch;     /* the smallest share of a leaf's rows that a split may cut off */

    /* The rest is 0 for a predictor without annexes. Sizes are multiples of 32. */
    uint32_t annex_bytes;
    uint32_t (*entry_annex_bytes)(const shape *form);
    /* Fills the annexes of `heir` from one leaf or two. With a test, only from that side of it. */
    void (*bequeath)(leaf *heir, const leaf *first, const leaf *second, const test *question,
                     bool right);
    /* Gives a test that the leaf should split on now, whatever the gains say. */
    bool (*insist)(const leaf *parent, test *question);
    /* May improve a split that is about to be made: its test, or its shares of each class. */
    void (*review)(const leaf *parent, float merit, test *question, float *right);
    void (*archive)(leaf *self, const schema *known, archive *file);
} predictor;

INLINE class_entry *leaf_entry(const leaf *self, uint32_t index) {
    return (class_entry *)((char *)self + self->first_entry + index * self->entry_bytes);
}

/* Ascending, so nominals come first. */
INLINE uint16_t *leaf_picked(const leaf *self) { return (uint16_t *)(self + 1); }
INLINE gaussians *entry_gaussians(const class_entry *entry) { return (gaussians *)(entry + 1); }

INLINE float *entry_counters(const class_entry *entry, uint32_t gaussian_groups) {
    return (float *)(entry_gaussians(entry) + gaussian_groups);
}

INLINE float *entry_categories(const class_entry *entry, const shape *form) {
    return entry_counters(entry, form->gaussian) + (form->groups - form->gaussian) * LANES;
}

/* A leaf's own rows are laid out as encoded rows are, but hold only its picked features. */
INLINE uint32_t leaf_feature(const leaf *self, int32_t place) {
    if (!self->shape.n_picked) return (uint32_t)(FIRST_NUMBER + place);
    return leaf_picked(self)[self->shape.n_nominals + place];
}

/* The inverse of leaf_feature(). False if the leaf does not observe the feature. */
bool leaf_place(const leaf *self, uint32_t feature, int32_t *place);

shape shape_of(const schema *known, const uint16_t *picked, uint32_t n_picked);
uint64_t leaf_bytes(const predictor *kind, const shape *form, uint32_t n_classes);
/* Has room for `n_classes` entries, which leaf_entry_for() then adds. NULL without memory. */
leaf *leaf_new(heap *memory, const predictor *kind, const shape *form, const uint16_t *picked,
               uint32_t n_classes);
class_entry *leaf_find(const leaf *self, uint32_t label);
/* Finds the entry, or starts it in room that the caller has made. */
class_entry *leaf_entry_for(leaf *self, uint32_t label);
/* Adds `share` of one entry's feature statistics to another's, if they are of the same features. */
void leaf_absorb(leaf *self, class_entry *entry, const leaf *donor, const class_entry *gift,
                 float share);
/* Fills a new leaf with all but the annexes of one of an earlier shape. */
void leaf_take_over(leaf *self, const leaf *old);
void leaf_halve(const leaf *self, class_entry *entry);
/* True if the leaf had seen the feature, and so needs leaf_refresh(). */
bool leaf_rescale(leaf *self, const rescaling *change);
/* Rebuilds the caches after anything but a kernel has changed the statistics. */
void leaf_refresh(leaf *self, const predictor *kind);
void leaf_archive_entry(const leaf *self, class_entry *entry, const schema *known, archive *file);
/* Returns the leaf, which is new when loading, or NULL if it could not be loaded. */
leaf *leaf_archive(leaf *self, heap *memory, const predictor *kind, const schema *known,
                   archive *file);

#endif
