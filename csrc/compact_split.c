/* What a CompactGAHT leaf's remembered rows add to the choice of a split. */
#include "compact.h"

enum {
    LEAST_EVIDENCE = 3, /* rows just beyond the live range; one far beyond counts for up to 4 */
    PAIRED_LANES = 32,
    PAIRED_CLASSES = 4,
    PAIRED_ROWS = 64, /* of each class */
};

#define WEAK_MERIT 0.15f      /* bits; about what noise gains in a young leaf */
#define CERTAIN_CHI_SQUARE 25 /* chance reaches this about once in a million pairs */

static uint32_t gaussian_lanes(const shape *form) {
    return MIN(form->n_numbers, form->gaussian * LANES);
}

/* Returns the evidence that most of a ring's rows lie on one side of the bytes from `low` to
 * `high`, and sets the test that cuts them off. */
static float lies_beyond(sketches rows, uint32_t lane, int low, int high, test *question) {
    int count[2] = {0, 0}, gap[2] = {255, 255};
    for (uint32_t row = 0, chunks = sketch_chunks(rows.form); row < rows.ring->count; row++) {
        int byte = sketch_at(rows.bytes, chunks, row)[offset_of(lane)], above = byte > high;
        int distance = above ? byte - high : low - byte;
        if (!byte || distance <= 0) continue;
        count[above]++;
        gap[above] = MIN(gap[above], distance);
    }
    bool above = count[1] > count[0];
    if (!count[above] || 2 * count[above] < rows.ring->count) return 0;
    float cut = above ? high + gap[1] / 2.0f : low - gap[0] / 2.0f;
    *question = (test){sketch_number(cut), (uint16_t)(FIRST_NUMBER + lane), !above};
    return count[above] * MIN(1 + 4.0f * gap[above] / (high - low + 8), 4);
}

/* A class that the leaf remembers but no longer sees has no say in its splits, and would be
 * scattered and outvoted. If most of its rows lie beyond all that the leaf does see, nothing has
 * contradicted them, and they get a branch of their own. */
bool compact_shelter(const leaf *parent, test *question) {
    bool dormant = false;
    for (uint32_t k = 0; k < parent->n_classes; k++) dormant |= leaf_entry(parent, k)->seen == 0;
    float best = LEAST_EVIDENCE;
    for (uint32_t lane = 0; dormant && lane < gaussian_lanes(&parent->shape); lane++) {
        float low = FAR, high = -FAR;
        for (uint32_t k = 0; k < parent->n_classes; k++) {
            const gaussians *seen = entry_gaussians(leaf_entry(parent, k)) + lane / LANES;
            low = MIN(low, seen->low[lane % LANES]);
            high = MAX(high, seen->high[lane % LANES]);
        }
        for (uint32_t k = 0; low <= high && k < parent->n_classes; k++) {
            test cut;
            if (leaf_entry(parent, k)->seen > 0) continue;
            float evidence = lies_beyond(sketches_of(parent, k), lane, sketch_byte(low),
                                         sketch_byte(high), &cut);
            if (evidence > best) best = evidence, *question = cut;
        }
    }
    return best > LEAST_EVIDENCE;
}

typedef struct {
    uint8_t middle;
    uint64_t above[PAIRED_CLASSES]; /* a bit for each row */
} halved_lane;

static halved_lane halve(const leaf *parent, uint32_t lane, const uint32_t *n_rows,
                         uint32_t total) {
    uint8_t bytes[PAIRED_CLASSES][PAIRED_ROWS];
    uint32_t sum = 0, chunks = sketch_chunks(&parent->shape);
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        uint8_t *first = sketches_of(parent, k).bytes + offset_of(lane);
        for (uint32_t row = 0; row < n_rows[k]; row++)
            sum += bytes[k][row] = *sketch_at(first, chunks, row);
    }
    halved_lane result = {.middle = (uint8_t)(sum / total)};
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        uint64_t above = 0;
        for (uint32_t row = 0; row < n_rows[k]; row++)
            above = 2 * above + (bytes[k][row] > result.middle);
        result.above[k] = above;
    }
    return result;
}

/* Two features may decide the label together and say nothing apart, which no gain can show. This
 * looks for a pair whose lying on opposite sides of their middles depends on the class beyond
 * doubt, and tests one of the two. */
static void look_ahead(const leaf *parent, test *question) {
    uint32_t n_rows[PAIRED_CLASSES], total = 0, most = 0;
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        total += n_rows[k] = MIN(annex_of(parent, k)->ring.count, PAIRED_ROWS);
        most = MAX(most, n_rows[k]);
    }
    if (total - most < LANES) return;
    /* A wide leaf tries a window of its features, placed by its time of birth. */
    uint32_t n_lanes = MIN(gaussian_lanes(&parent->shape), PAIRED_LANES);
    uint32_t first = (uint32_t)fmod(parent->born, gaussian_lanes(&parent->shape) - n_lanes + 1);
    halved_lane lanes[PAIRED_LANES];
    float best = CERTAIN_CHI_SQUARE;
    for (uint32_t i = 0; i < n_lanes; i++) {
        lanes[i] = halve(parent, first + i, n_rows, total);
        for (uint32_t j = 0; j < i; j++) {
            float apart = 0, squares = 0;
            for (uint32_t k = 0; k < parent->n_classes; k++) {
                float count = (float)__builtin_popcountll(lanes[i].above[k] ^ lanes[j].above[k]);
                apart += count;
                squares += count * count / MAX(n_rows[k], 1);
            }
            float share = apart / total;
            float chi_square = (squares - apart * share) / (share * (1 - share) + 1e-3f);
            if (chi_square <= best) continue;
            best = chi_square;
            *question = (test){sketch_number(lanes[j].middle + 0.5f),
                               (uint16_t)(FIRST_NUMBER + first + j), false};
        }
    }
}

/* Remembered rows show how a test deals each class better than Gaussians do, and reach back past
 * the leaf's birth. */
void compact_review(const leaf *parent, float merit, test *question, float *right) {
    if (merit < WEAK_MERIT && parent->n_classes <= PAIRED_CLASSES) look_ahead(parent, question);
    sketch_test as_bytes = sketch_test_for(&parent->shape, question);
    for (uint32_t k = 0; k < parent->n_classes; k++) {
        sketches rows = sketches_of(parent, k);
        right[k] = (float)sketches_count_right(rows, &as_bytes) / MAX(rows.ring->count, 1);
    }
}
