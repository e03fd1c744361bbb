/* The distinct texts that the scanner has met, with what each means. */
#ifndef EDGE_HT_SCANNER_TOKENS_H
#define EDGE_HT_SCANNER_TOKENS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *data;
    size_t length, capacity;
} buffer;

typedef struct {
    uint64_t hash;
    double value;
    size_t offset; /* of its text */
    uint32_t length, column, line, slot;
} token;

typedef struct {
    buffer text;
    token *all; /* room for half as many as there are buckets */
    uint32_t count;
    uint32_t *buckets; /* 1 + an index into `all`, or 0; open addressing */
    uint32_t bucket_count;
} token_table;

/* Makes room for `more` bytes past the buffer's length. */
static inline bool buffer_reserve(buffer *b, size_t more) {
    if (b->capacity - b->length > more) return true;
    if (more > SIZE_MAX / 4 - b->length) return false;
    size_t capacity = 2 * (b->length + more) + 64;
    char *data = realloc(b->data, capacity);
    if (!data) return false;
    b->data = data;
    b->capacity = capacity;
    return true;
}

static inline uint32_t first_bucket(const token_table *t, uint64_t hash) {
    return (uint32_t)((hash ^ hash >> 29) * 0x9E3779B97F4A7C15 >> 32) & (t->bucket_count - 1);
}

static inline void tokens_place(token_table *t, uint32_t index) {
    uint32_t at = first_bucket(t, t->all[index].hash);
    while (t->buckets[at]) at = (at + 1) & (t->bucket_count - 1);
    t->buckets[at] = index + 1;
}

static bool tokens_grow(token_table *t) {
    uint32_t bucket_count = t->bucket_count ? 2 * t->bucket_count : 1024;
    if (bucket_count > 1u << 26) return false;
    token *all = realloc(t->all, bucket_count / 2 * sizeof *all);
    if (!all) return false;
    t->all = all;
    uint32_t *buckets = calloc(bucket_count, sizeof *buckets);
    if (!buckets) return false;
    free(t->buckets);
    t->buckets = buckets;
    t->bucket_count = bucket_count;
    for (uint32_t i = 0; i < t->count; i++) tokens_place(t, i);
    return true;
}

static __attribute__((noinline)) const token *tokens_add(token_table *t, token added,
                                                         const char *text) {
    if (t->count == t->bucket_count / 2 && !tokens_grow(t)) return NULL;
    if (!buffer_reserve(&t->text, added.length)) return NULL;
    added.offset = t->text.length;
    memcpy(t->text.data + added.offset, text, added.length);
    t->text.length += added.length;
    t->all[t->count] = added;
    tokens_place(t, t->count);
    return &t->all[t->count++];
}

/* The column's token for this text, added as a missing value if it is new. NULL without memory. */
static inline const token *tokens_find(token_table *t, uint32_t column, const char *text,
                                       uint32_t length, uint32_t line) {
    /* Up to seven bytes, the hash is the text itself and needs no second look. */
    uint64_t hash = 0;
    if (length < 8)
        for (uint32_t i = 0; i < length; i++) hash = hash << 8 | (unsigned char)text[i];
    else
        for (uint32_t i = 0; i < length; i += 8) {
            uint64_t word;
            memcpy(&word, text + (length - i < 8 ? length - 8 : i), sizeof word);
            hash = (hash ^ hash >> 32 ^ word) * 0xD6E8FEB86659FD93;
        }
    hash += (uint64_t)column * 0xFF51AFD7ED558CCD;
    for (uint32_t at = first_bucket(t, hash); t->buckets[at];
         at = (at + 1) & (t->bucket_count - 1)) {
        const token *found = &t->all[t->buckets[at] - 1];
        if (found->hash == hash && found->column == column && found->length == length &&
            (length < 8 || !memcmp(t->text.data + found->offset, text, length)))
            return found;
    }
    return tokens_add(t, (token){hash, NAN, 0, length, column, line, UINT32_MAX}, text);
}

#endif
