/* Saving and loading with one description of the format: each call writes its value when saving,
 * and reads and checks it when loading. Values are little-endian.
 *
 * Once `damaged` is set, reads give their lowest allowed value, so callers need not stop at once.
 */
#ifndef EHT_ARCHIVE_H
#define EHT_ARCHIVE_H

#include "base.h"

typedef struct {
    uint8_t *bytes; /* never written when loading */
    size_t capacity, position;
    bool loading, damaged;
} archive;

void archive_bytes(archive *file, void *values, size_t count);
void archive_u16(archive *file, uint16_t *value, uint32_t most);
void archive_u32(archive *file, uint32_t *value, uint32_t most);
void archive_u64(archive *file, uint64_t *value);
void archive_bool(archive *file, bool *value);
void archive_floats(archive *file, float *values, size_t count, float least, float most);
void archive_doubles(archive *file, double *values, size_t count, double least, double most);
/* Marks the file as damaged unless `holds`. Returns whether it is still sound. */
bool archive_require(archive *file, bool holds);
/* Starts a section with a four-letter tag. */
void archive_section(archive *file, const char tag[4]);

#endif
