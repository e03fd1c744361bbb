#include "archive.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are stored as they lie in memory");

bool archive_require(archive *file, bool holds) {
    if (file->loading && !holds) file->damaged = true;
    return !file->damaged;
}

void archive_bytes(archive *file, void *values, size_t count) {
    if (!count) return;
    bool fits = file->position <= file->capacity && count <= file->capacity - file->position;
    if (!file->loading) {
        if (fits) memcpy(file->bytes + file->position, values, count);
    } else if (archive_require(file, fits)) {
        memcpy(values, file->bytes + file->position, count);
    } else {
        memset(values, 0, count);
    }
    file->position += count;
}

void archive_u16(archive *file, uint16_t *value, uint32_t most) {
    archive_bytes(file, value, sizeof *value);
    if (!archive_require(file, *value <= most)) *value = 0;
}

void archive_u32(archive *file, uint32_t *value, uint32_t most) {
    archive_bytes(file, value, sizeof *value);
    if (!archive_require(file, *value <= most)) *value = 0;
}

void archive_u64(archive *file, uint64_t *value) { archive_bytes(file, value, sizeof *value); }

void archive_bool(archive *file, bool *value) {
    uint8_t byte = *value;
    archive_bytes(file, &byte, 1);
    *value = archive_require(file, byte <= 1) && byte;
}

void archive_floats(archive *file, float *values, size_t count, float least, float most) {
    archive_bytes(file, values, count * sizeof *values);
    for (size_t i = 0; file->loading && i < count; i++)
        if (!archive_require(file, values[i] >= least && values[i] <= most)) values[i] = least;
}

void archive_doubles(archive *file, double *values, size_t count, double least, double most) {
    archive_bytes(file, values, count * sizeof *values);
    for (size_t i = 0; file->loading && i < count; i++)
        if (!archive_require(file, values[i] >= least && values[i] <= most)) values[i] = least;
}

void archive_section(archive *file, const char tag[4]) {
    char found[4];
    memcpy(found, tag, 4);
    archive_bytes(file, found, 4);
    archive_require(file, !memcmp(found, tag, 4));
}
