/* The values of every nominal feature, numbered together in the order taught.
 *
 * A feature's first few values get a number at once, later ones only when seen twice: a column of
 * unique ids then costs a few counters a leaf, and no more. */
#ifndef EHT_CATEGORIES_H
#define EHT_CATEGORIES_H

#include "archive.h"
#include "heap.h"

enum { MAX_CATEGORIES = 4096, MAX_VALUES = 256, NO_CATEGORY = -1 };

typedef struct {
    double key;
    uint32_t nominal, unused;
} category;

typedef struct {
    category *list;
    uint16_t *table;                         /* open addressing; a category's number plus 1 */
    uint16_t *n_values;                      /* by nominal */
    uint32_t *seen_once;                     /* hashes of values that have no number */
    uint32_t count, table_mask, table_shift; /* the shift leaves a hash's top bits */
} categories;

/* The multipliers are those of the R2 sequence, which spreads a grid of small codes and nominals
 * evenly. The sum puts a code's units at bit 16. */
INLINE uint64_t category_hash(uint32_t nominal, double key) {
    return double_bits(key + 0x1.8p36) * 0xc13fa9a902a7u + nominal * 0x91e10da5c79e7b1du;
}

INLINE size_t first_slot(const categories *self, uint32_t nominal, double key) {
    return (size_t)(category_hash(nominal, key) >> self->table_shift);
}

/* Keys are equal if their bits are. */
INLINE int32_t categories_find(const categories *self, uint32_t nominal, double key) {
    for (size_t at = first_slot(self, nominal, key);; at = (at + 1) & self->table_mask) {
        size_t held = self->table[at];
        if (UNLIKELY(!held)) return NO_CATEGORY;
        const category *found = &self->list[held - 1];
        if (UNLIKELY(double_bits(found->key) != double_bits(key)) ||
            UNLIKELY(found->nominal != nominal))
            continue;
        return (int32_t)held - 1;
    }
}

uint64_t categories_bytes(uint32_t count, uint32_t n_nominals);
void categories_resize(categories *self, heap *memory, uint32_t count, uint32_t n_nominals);
/* For a key that has no number: whether it has earned one. */
bool categories_deserves(const categories *self, uint32_t nominal, double key);
void categories_note_sighting(categories *self, uint32_t nominal, double key);
void categories_add(categories *self, heap *memory, uint32_t n_nominals, category added);
void categories_archive(categories *self, heap *memory, uint32_t n_nominals, archive *file);

#endif
