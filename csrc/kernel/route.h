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

#if defined(HAS_V_PICK) && EHT_LINE_LEVELS == 3
/* The exit for each set of outcomes at places 1 to 7. */
#define SIDE(bits, place) (2 * (place) + ((bits) >> ((place)-1) & 1))
#define EXIT(bits) (SIDE(bits, SIDE(bits, SIDE(bits, 1))) - LINE_EXITS)
#define EXITS_4(b) EXIT(b), EXIT(b + 1), EXIT(b + 2), EXIT(b + 3)
#define EXITS_16(b) EXITS_4(b), EXITS_4(b + 4), EXITS_4(b + 8), EXITS_4(b + 12)
#define EXITS_64(b) EXITS_16(b), EXITS_16(b + 16), EXITS_16(b + 32), EXITS_16(b + 48)
static const uint8_t EXIT_BY_OUTCOMES[] = {EXITS_64(0), EXITS_64(64)};

/* A row of one or two groups, nominals included, fits in registers: all seven tests go at once. */
INLINE uint32_t cross_at_once(const line *home, const float *row, bool plain, int nominals,
                              int groups) {
    vf values = v_pick(row - nominals, home->features, nominals - FIRST_NUMBER, groups);
    vf thresholds = v_load((const float *)home);
    uint32_t right = v_bits(v_less(thresholds, values));
    if (!plain) {
        uint32_t nominal = home->nominal >> 1;
        right = (right & ~nominal) | (v_bits(v_equal(values, thresholds)) & nominal) |
                (~v_bits(v_present(values)) & home->missing_right >> 1);
    }
    return home->exits[EXIT_BY_OUTCOMES[right & 127]];
}
#define CROSS(home, row)                                                                           \
    (groups ? cross_at_once(home, row, plain, nominals, groups) : cross_line(home, row, plain))
#define MOST_PICKED (2 * LANES)
#else
#define CROSS(home, row) ((void)nominals, (void)groups, cross_line(home, row, plain))
#define MOST_PICKED 0
#endif

INLINE void route_rows(const line *lines, const float *rows, size_t stride, uint32_t count,
                       uint16_t *reached, bool plain, int nominals, int groups) {
    uint64_t unfinished = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t exit = reached[i] = (uint16_t)CROSS(lines, rows + i * stride);
        unfinished |= (uint64_t)(exit < LEAF_EXIT) << i;
    }
    while (unfinished) {
        for (uint64_t passing = unfinished; passing; passing &= passing - 1) {
            size_t i = (size_t)__builtin_ctzll(passing);
            uint32_t exit = CROSS(lines + reached[i], rows + i * stride);
            reached[i] = (uint16_t)exit;
            unfinished ^= (uint64_t)(exit / LEAF_EXIT) << i;
        }
    }
}

/* Routes rows from `first` on, as many as fit. Writes their exits and returns the row after. */
static uint32_t route(const tree *self, const block *rows, uint32_t first,
                      uint16_t reached[ROUTED_ROWS]) {
    uint32_t count = MIN(rows->count - first, ROUTED_ROWS);
    const schema *known = &self->rules->encoder->schema;
    int nominals = (int)known->n_nominals, width = nominals + MAX((int)known->n_numbers, 1);
    bool plain = !rows->gaps && !self->tests_nominals;
#define ROUTE(plain, groups)                                                                       \
    route_rows(self->lines, block_row(rows, first), rows->stride, count, reached, plain, nominals, \
               groups)
    if (self->n_leaves == 1)
        for (uint32_t i = 0; i < count; i++) reached[i] = LEAF_EXIT;
    else if (width > MOST_PICKED)
        plain ? ROUTE(true, 0) : ROUTE(false, 0);
    else if (width > LANES)
        plain ? ROUTE(true, 2) : ROUTE(false, 2);
    else
        plain ? ROUTE(true, 1) : ROUTE(false, 1);
#undef ROUTE
    return first + count;
}
