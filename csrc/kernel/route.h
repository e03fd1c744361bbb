/* Rows to leaves. Each pass takes every unfinished row through one line, without a branch: the
 * descents are independent, so the processor overlaps them and mispredicts none. */

enum { ROUTED_ROWS = 64 };

INLINE uint32_t cross_line(const line *home, const float *row, bool plain) {
    size_t place = 1;
#pragma GCC unroll 3
    for (int level = 0; level < EHT_LINE_LEVELS; level++) {
        float value = row[(ptrdiff_t)home->features[place - 1] - FIRST_NUMBER];
        float threshold = home->thresholds[place - 1];
        size_t right = value > threshold;
        if (!plain) {
            size_t nominal = home->nominal >> place, missing_right = home->missing_right >> place;
            right = ((right & ~nominal) | ((value == threshold) & nominal) |
                     ((value != value) & missing_right)) &
                    1;
        }
        place = 2 * place + right;
    }
    return home->exits[place - LINE_EXITS];
}

INLINE void route_rows(const line *lines, const float *rows, size_t stride, uint32_t count,
                       uint16_t *reached, bool plain) {
    uint8_t unfinished[ROUTED_ROWS + 1];
    size_t n_unfinished = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t exit = reached[i] = (uint16_t)cross_line(lines, rows + i * stride, plain);
        unfinished[n_unfinished] = (uint8_t)i;
        n_unfinished += exit < LEAF_EXIT;
    }
    while (n_unfinished) {
        size_t n_passing = n_unfinished;
        n_unfinished = 0;
        for (size_t j = 0; j < n_passing; j++) {
            size_t i = unfinished[j];
            uint32_t exit = cross_line(lines + reached[i], rows + i * stride, plain);
            reached[i] = (uint16_t)exit;
            unfinished[n_unfinished] = (uint8_t)i;
            n_unfinished += exit < LEAF_EXIT;
        }
    }
}

/* Routes rows from `first` on, as many as fit. Writes their exits and returns the row after. */
static uint32_t route(const tree *self, const block *rows, uint32_t first,
                      uint16_t reached[ROUTED_ROWS]) {
    uint32_t count = MIN(rows->count - first, ROUTED_ROWS);
    if (self->n_leaves == 1)
        for (uint32_t i = 0; i < count; i++) reached[i] = LEAF_EXIT;
    else if (rows->gaps || self->tests_nominals)
        route_rows(self->lines, block_row(rows, first), rows->stride, count, reached, false);
    else
        route_rows(self->lines, block_row(rows, first), rows->stride, count, reached, true);
    return first + count;
}
