#include "heap.h"

enum { ALIGNMENT = 64, MALLOC_HEADER = 16 };

/* Sits just before each block. malloc aligns to at least its size, so ALIGNMENT spare bytes hold
 * both it and the padding. posix_memalign would leave fragments that nothing counts. */
typedef struct {
    uint32_t bytes, offset;
} prefix;

uint64_t heap_charge(uint64_t bytes) { return bytes ? bytes + ALIGNMENT + MALLOC_HEADER : 0; }

void *heap_take(heap *from, size_t bytes) {
    if (!bytes) return NULL;
    uint8_t *raw = bytes < INT32_MAX ? calloc(1, bytes + ALIGNMENT) : NULL;
    if (!raw) {
        from->failed = true;
        return NULL;
    }
    uint32_t offset = ALIGNMENT - (uintptr_t)raw % ALIGNMENT;
    ((prefix *)(raw + offset))[-1] = (prefix){(uint32_t)bytes, offset};
    from->held += heap_charge(bytes);
    return raw + offset;
}

void heap_release(heap *to, void *block) {
    if (!block) return;
    prefix header = ((prefix *)block)[-1];
    to->held -= heap_charge(header.bytes);
    free((uint8_t *)block - header.offset);
}

void *heap_resize(heap *in, void *block, size_t bytes) {
    size_t old_bytes = block ? ((prefix *)block)[-1].bytes : 0;
    if (bytes == old_bytes) return block;
    void *moved = heap_take(in, bytes);
    if (bytes && !moved) return block;
    if (block && moved) memcpy(moved, block, MIN(bytes, old_bytes));
    heap_release(in, block);
    return moved;
}
