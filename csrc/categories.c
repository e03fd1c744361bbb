#include "categories.h"

#include <float.h>

enum { VALUES_ADMITTED_AT_ONCE = 16, SIGHTINGS = 256 };

/* A sighting outlasts this many others in its slot, counted down in its low bits. Otherwise values
 * that come in turn, as polled devices do, would displace each other for ever. */
enum { PATIENCE = 3 };

static uint32_t table_size(uint32_t count) { return 8u << (32 - __builtin_clz(count | 3)); }

uint64_t categories_bytes(uint32_t count, uint32_t n_nominals) {
    if (!n_nominals) return 0;
    return heap_charge(with_room(count) * sizeof(category)) + heap_charge(table_size(count) * 2) +
           heap_charge(n_nominals * 2) + heap_charge(SIGHTINGS * 4);
}

static void index_category(categories *self, uint32_t number) {
    size_t at = first_slot(self, self->list[number].nominal, self->list[number].key);
    while (self->table[at & self->table_mask]) at++;
    self->table[at & self->table_mask] = (uint16_t)(number + 1);
}

void categories_resize(categories *self, heap *memory, uint32_t count, uint32_t n_nominals) {
    uint32_t size = n_nominals ? table_size(count) : 0;
    self->list = heap_resize(memory, self->list, with_room(count) * sizeof(category));
    self->table = heap_resize(memory, self->table, size * 2);
    self->n_values = heap_resize(memory, self->n_values, n_nominals * 2);
    self->seen_once = heap_resize(memory, self->seen_once, n_nominals ? SIGHTINGS * 4 : 0);
    if (memory->failed || !size || self->table_mask == size - 1) return;
    self->table_mask = size - 1;
    self->table_shift = 64 - __builtin_ctz(size);
    memset(self->table, 0, size * 2);
    for (uint32_t number = 0; number < self->count; number++) index_category(self, number);
}

static uint32_t sighting_of(uint32_t nominal, double key) {
    return category_hash(nominal, key) >> 32;
}

static bool was_sighted(const categories *self, uint32_t hash) {
    return (self->seen_once[hash >> 24] | PATIENCE) == (hash | PATIENCE);
}

bool categories_deserves(const categories *self, uint32_t nominal, double key) {
    uint32_t n_values = self->n_values[nominal];
    return n_values < VALUES_ADMITTED_AT_ONCE ||
           (n_values < MAX_VALUES && was_sighted(self, sighting_of(nominal, key)));
}

void categories_note_sighting(categories *self, uint32_t nominal, double key) {
    uint32_t hash = sighting_of(nominal, key), *slot = &self->seen_once[hash >> 24];
    *slot = *slot & PATIENCE ? *slot - 1 : hash | PATIENCE;
}

void categories_add(categories *self, heap *memory, uint32_t n_nominals, category added) {
    categories_resize(self, memory, self->count + 1, n_nominals);
    if (memory->failed) return;
    self->list[self->count] = added;
    self->n_values[added.nominal]++;
    uint32_t hash = sighting_of(added.nominal, added.key);
    if (was_sighted(self, hash)) self->seen_once[hash >> 24] = 0;
    index_category(self, self->count++);
}

void categories_archive(categories *self, heap *memory, uint32_t n_nominals, archive *file) {
    if (!n_nominals) return;
    uint32_t count = self->count;
    archive_u32(file, &count, MAX_CATEGORIES);
    for (uint32_t number = 0; number < count && !file->damaged && !memory->failed; number++) {
        category entry = file->loading ? (category){0} : self->list[number];
        archive_u32(file, &entry.nominal, n_nominals - 1);
        archive_doubles(file, &entry.key, 1, -DBL_MAX, DBL_MAX);
        if (file->loading) categories_add(self, memory, n_nominals, entry);
    }
    archive_bytes(file, self->seen_once, SIGHTINGS * 4);
}

double eht_word_key(const char *utf8, size_t length) {
    uint64_t hash = 0xcbf29ce484222325u; /* FNV-1a */
    for (size_t i = 0; i < length; i++) hash = (hash ^ (uint8_t)utf8[i]) * 0x100000001b3u;
    /* 60 bits of the hash, as a double below -1e153. */
    uint64_t bits = 0xe000000000000000u | random_next(&hash) >> 4;
    double key;
    memcpy(&key, &bits, sizeof key);
    return key;
}
