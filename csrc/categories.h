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
    uint16_t *table;     /* open addressing; a category's number plus 1 */
    uint16_t *n_values;  /* by nominal */
    uint32_t *seen_once; /* hashes of values that have no number */
    uint32_t count, table_mask;
} categories;

INLINE uint32_t category_hash(uint32_t nominal, double key) {
    uint64_t bits;
    memcpy(&bits, &key, sizeof bits);
    return (uint32_t)(((bits ^ bits >> 32) + nominal * 0x632be5abu) * 0x9e3779b97f4a7c15u >> 32);
}

INLINE int32_t categories_find(const categories *self, uint32_t nominal, double key) {
    for (uint32_t at = category_hash(nominal, key) >> 16;; at++) {
        int32_t found = self->table[at & self->table_mask] - 1;
        if (found < 0 || (self->list[found].key == key && self->list[found].nominal == nominal))
            return found;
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
