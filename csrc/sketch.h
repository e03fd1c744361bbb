/* Remembered rows, a byte a feature.
 *
 * A sketch has a byte for each Gaussian lane, then a symbol for each group of binary features and
 * for each nominal, padded to chunks of eight bytes. Sketches lie in blocks of eight rows, chunk
 * after chunk, so that one vector holds a block's distances. */
#ifndef EHT_SKETCH_H
#define EHT_SKETCH_H

#include "leaf.h"

enum { CHUNK = 8, BLOCK_CHUNK = LANES * CHUNK, MOST_SKETCHES = 128 };

/* A number z is sketched as 128 + 127 z / (KNEE + |z|), so no spike lies far. 0 is missing, and
 * lies as far from the usual values as anything can. */
#define KNEE 3.0f
/* The distance between unequal symbols; near the mean, one deviation is 127 / KNEE. */
#define MISMATCH 48

INLINE uint8_t sketch_byte(float number) {
    return (uint8_t)(number / (KNEE + fabsf(number)) * 127 + 128.5f);
}

INLINE float sketch_number(float byte) {
    float squashed = CLAMP(byte - 128, -126.9f, 126.9f) / 127;
    return KNEE * squashed / (1 - fabsf(squashed));
}

/* A ring of sketches. */
typedef struct {
    uint16_t count, next;
} ring;

typedef struct {
    uint8_t *bytes;
    ring *ring;
    const shape *form;
    uint32_t capacity; /* a multiple of eight */
} sketches;

INLINE uint32_t sketch_chunks(const shape *form) {
    return form->gaussian + groups_for(form->groups - form->gaussian + form->n_nominals);
}

INLINE uint8_t category_symbol(float number) {
    return number >= 0 ? (uint32_t)number % 255 + 1 : 0;
}

/* The first chunk of a row; its next lies BLOCK_CHUNK further. */
INLINE uint8_t *sketch_at(uint8_t *bytes, size_t chunks, size_t row) {
    return bytes + row / LANES * chunks * BLOCK_CHUNK + row % LANES * CHUNK;
}

/* Where a row keeps its byte number `index`. */
INLINE uint32_t offset_of(uint32_t index) { return index / CHUNK * BLOCK_CHUNK + index % CHUNK; }

/* Makes room for a row, in place of the oldest if need be. A new block starts as a copy of the
 * first, which changes no lane's nearest row and spares the search a test for unfilled rows. */
INLINE uint8_t *sketches_push(sketches into, size_t chunks) {
    uint32_t row = into.ring->next;
    uint8_t *at = sketch_at(into.bytes, chunks, row);
    if (into.ring->count < into.capacity) {
        into.ring->count++;
        if (row && row % LANES == 0) memcpy(at, into.bytes, chunks * BLOCK_CHUNK);
    }
    into.ring->next = (uint16_t)(row + 1 == into.capacity ? 0 : row + 1);
    return at;
}

/* A tree's test, as it applies to a sketch. */
typedef struct {
    uint32_t offset;
    uint8_t mask, least, most;
    bool missing_right;
} sketch_test;

sketch_test sketch_test_for(const shape *form, const test *question);
uint32_t sketches_count_right(sketches from, const sketch_test *question);
/* Adds the latest `most` rows, oldest first; with a test, only those on one side of it. The shape
 * of `into` may be a later one. */
void sketches_copy(sketches into, sketches from, uint32_t most, const sketch_test *question,
                   bool right);
void sketches_translate(sketches self, uint32_t lane, const uint8_t table[256]);
/* Finds the row nearest to a sketch, and adds each feature's part of the distance, times `factor`,
 * to `parts`: one for each number, then each nominal. */
void sketches_apportion(sketches from, const uint8_t *query, float factor, float *parts);
void sketches_archive(sketches self, archive *file);

#endif
