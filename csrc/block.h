/* A run of encoded rows, each to be answered, learned or both, in order. Within a block the
 * schema and the encoding stand still. */
#ifndef EHT_BLOCK_H
#define EHT_BLOCK_H

#include "base.h"

#define NO_ANSWER SIZE_MAX

typedef struct {
    const double *source; /* the caller's row */
    size_t answer;        /* an index into the answers, or NO_ANSWER */
    float weight;         /* 0 if the row is not learned */
    uint32_t label;
} step;

typedef struct {
    step *steps;
    float *rows; /* number 0 of the first row */
    uint32_t count, stride;
    bool gaps;             /* some number may be missing */
    uint32_t source_bytes; /* of a caller's row */
} block;

INLINE float *block_row(const block *self, uint32_t index) {
    return self->rows + (size_t)index * self->stride;
}

/* Starts a row of the next block on its way into the cache while this one is worked on. */
INLINE void block_prefetch(const block *self, const step *now) {
    uintptr_t ahead = (uintptr_t)now->source + (size_t)self->count * self->source_bytes;
    __builtin_prefetch((void *)ahead, 0, 2);
    for (size_t at = 64; at < self->source_bytes; at += 64)
        __builtin_prefetch((void *)(ahead + at), 0, 2);
}

#endif
