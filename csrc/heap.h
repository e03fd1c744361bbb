/* Counted allocation. Everything that a model keeps between calls comes from a heap. */
#ifndef EHT_HEAP_H
#define EHT_HEAP_H

#include "base.h"

typedef struct {
    uint64_t held; /* bytes, with the allocator's overhead; equal on 32 and 64 bits */
    bool failed;   /* the system refused an allocation */
} heap;

/* What a block adds to `held`. */
uint64_t heap_charge(uint64_t bytes);
/* Zeroed, and aligned to a cache line. NULL, with `failed` set, if the system refuses. */
void *heap_take(heap *from, size_t bytes);
void heap_release(heap *to, void *block);
/* Keeps the contents and zeroes what is new. On failure, returns `block` with `failed` set. */
void *heap_resize(heap *in, void *block, size_t bytes);

#endif
