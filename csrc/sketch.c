#include "sketch.h"

/* Of a binary group's symbol or, from `form->groups` on, a nominal's. */
static uint32_t symbol_index(const shape *form, uint32_t group) {
    return form->gaussian * CHUNK + group - form->gaussian;
}

static uint8_t *row_of(sketches self, uint32_t row) {
    return sketch_at(self.bytes, sketch_chunks(self.form), row);
}

sketch_test sketch_test_for(const shape *form, const test *question) {
    if (question->feature < FIRST_NUMBER) {
        uint32_t index = symbol_index(form, form->groups + FIRST_NUMBER - 1u - question->feature);
        uint8_t symbol = category_symbol(question->threshold);
        return (sketch_test){offset_of(index), 0xff, symbol, symbol, false};
    }
    uint32_t lane = question->feature - FIRST_NUMBER;
    if (lane >= form->gaussian * LANES)
        return (sketch_test){offset_of(symbol_index(form, lane / LANES)), 1 << lane % LANES, 1,
                             0xff, false};
    uint8_t nearest = sketch_byte(MIN(question->threshold, FAR));
    uint32_t least = nearest + !(sketch_number(nearest) > question->threshold);
    return (sketch_test){offset_of(lane), 0xff, MIN(least, 0xff), least > 0xff ? 0 : 0xff,
                         question->missing_right};
}

INLINE bool goes_right(const uint8_t *row, sketch_test question) {
    uint8_t byte = row[question.offset] & question.mask;
    return ((byte >= question.least) & (byte <= question.most)) | (!byte & question.missing_right);
}

uint32_t sketches_count_right(sketches from, const sketch_test *question) {
    uint32_t count = 0, chunks = sketch_chunks(from.form);
    for (uint32_t row = 0; row < from.ring->count; row++)
        count += goes_right(sketch_at(from.bytes, chunks, row), *question);
    return count;
}

static void convert(uint8_t *to, const shape *new, const uint8_t *from, const shape *old) {
    for (uint32_t chunk = 0; chunk < sketch_chunks(new); chunk++)
        memset(to + chunk * BLOCK_CHUNK, 0, CHUNK);
    for (uint32_t lane = 0; lane < MIN(old->n_numbers, new->gaussian *LANES); lane++)
        to[offset_of(lane)] =
            lane < old->gaussian * LANES
                ? from[offset_of(lane)]
                : sketch_byte(from[offset_of(symbol_index(old, lane / LANES))] >> lane % LANES & 1);
    for (uint32_t group = new->gaussian; group < old->groups; group++)
        to[offset_of(symbol_index(new, group))] = from[offset_of(symbol_index(old, group))];
    for (uint32_t j = 0; j < old->n_nominals; j++)
        to[offset_of(symbol_index(new, new->groups + j))] =
            from[offset_of(symbol_index(old, old->groups + j))];
}

void sketches_copy(sketches into, sketches from, uint32_t most, const sketch_test *question,
                   bool right) {
    const shape *new = into.form, *old = from.form;
    bool same = new->gaussian == old->gaussian &&new->groups == old->groups &&new->n_nominals ==
                old->n_nominals;
    uint32_t count = from.ring->count, next = from.ring->next, n_chosen = 0;
    size_t old_chunks = sketch_chunks(old), chunks = sketch_chunks(new);
    /* Copies of the test and the ring stay in registers, which a store of bytes cannot alias. */
    const sketch_test asked = question ? *question : (sketch_test){0};
    ring *kept = into.ring, filling = *kept;
    into.ring = &filling;
    const uint8_t *chosen[MOST_SKETCHES + 1];
    for (uint32_t age = MIN(count, most); age; age--) {
        const uint8_t *row = chosen[n_chosen] =
            sketch_at(from.bytes, old_chunks, next >= age ? next - age : next + count - age);
        n_chosen += !question || goes_right(row, asked) == right;
    }
    for (uint32_t i = 0; i < n_chosen; i++) {
        uint8_t *to = sketches_push(into, chunks);
        if (!same) convert(to, new, chosen[i], old);
        for (size_t at = 0; same && at < chunks * BLOCK_CHUNK; at += BLOCK_CHUNK)
            memcpy(to + at, chosen[i] + at, CHUNK);
    }
    *kept = filling;
}

void sketches_translate(sketches self, uint32_t lane, const uint8_t table[256]) {
    size_t block_bytes = sketch_chunks(self.form) * BLOCK_CHUNK;
    uint8_t *first = self.bytes + offset_of(lane);
    for (uint32_t blocks = groups_for(self.ring->count); blocks--; first += block_bytes)
#pragma GCC unroll 8
        for (int at = 0; at < BLOCK_CHUNK; at += CHUNK) first[at] = table[first[at]];
}

/* Returns the distance, and adds each feature's part of it to `parts` unless that is NULL. */
static float measure(const shape *form, const uint8_t *row, const uint8_t *query, float factor,
                     float *parts) {
    float distance = 0;
    for (uint32_t feature = 0; feature < form->n_numbers + form->n_nominals; feature++) {
        bool gaussian = feature < MIN(form->n_numbers, form->gaussian * LANES),
             nominal = feature >= form->n_numbers;
        uint32_t index = gaussian
                             ? feature
                             : symbol_index(form, nominal ? form->groups + feature - form->n_numbers
                                                          : feature / LANES);
        int byte = row[offset_of(index)], different = byte ^ query[index];
        float part = gaussian ? (float)abs(byte - query[index]) : different ? MISMATCH : 0;
        if (!gaussian && !nominal && different)
            part *= (float)(different >> feature % LANES & 1) / __builtin_popcount(different);
        if (parts) parts[feature] += factor * part;
        distance += part;
    }
    return distance;
}

void sketches_apportion(sketches from, const uint8_t *query, float factor, float *parts) {
    const uint8_t *nearest = NULL;
    float least = INFINITY;
    for (uint32_t row = 0; row < from.ring->count; row++) {
        float distance = measure(from.form, row_of(from, row), query, 0, NULL);
        if (distance < least) least = distance, nearest = row_of(from, row);
    }
    if (nearest) measure(from.form, nearest, query, factor, parts);
}

void sketches_archive(sketches self, archive *file) {
    const shape *form = self.form;
    ring stored = *self.ring;
    archive_u16(file, &stored.count, self.capacity);
    archive_u16(file, &stored.next, self.capacity - 1);
    if (!archive_require(file, stored.count == self.capacity || stored.next == stored.count))
        return;
    uint32_t n_numbers = MIN(form->n_numbers, form->gaussian * LANES);
    uint32_t symbols = symbol_index(form, form->gaussian),
             end = symbol_index(form, form->groups + form->n_nominals);
    for (uint32_t row = 0; row < stored.count; row++) {
        uint8_t *at = file->loading ? sketches_push(self, sketch_chunks(form)) : row_of(self, row);
        for (uint32_t index = 0; index < n_numbers; index += CHUNK)
            archive_bytes(file, at + offset_of(index), MIN(CHUNK, n_numbers - index));
        for (uint32_t index = symbols; index < end; index += CHUNK)
            archive_bytes(file, at + offset_of(index), MIN(CHUNK, end - index));
    }
    *self.ring = stored;
}
