/* Models and streams that the C test and the fuzzer share. Rows come from integer arithmetic and
 * exact scaling, so that they are the same on every machine. */
#ifndef EHT_TESTS_EXAMPLES_H
#define EHT_TESTS_EXAMPLES_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge_ht.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

static char context[80];

static void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s: failed: %s\n", file, line, context, condition);
    abort();
}

static void *allocate(size_t count, size_t size) {
    void *block = calloc(count ? count : 1, size);
    CHECK(block);
    return block;
}

/* Eager to split, so that a short stream grows a real tree. */
#define EAGER .grace_period = 30, .delta = 0.01, .max_bytes = 1 << 20
#define GREEN .deactivate_below = 0.01, .grow_fast_above = 1.2
#define FOREST .kind = EHT_FOREST, EAGER, .tau = 0.3
#define ADWIN(chance)                                                                              \
    { .kind = EHT_ADWIN, .delta = chance, .rises = 1 }
#define PAGE_HINKLEY(level)                                                                        \
    { EHT_PAGE_HINKLEY, 30, 0.005, level, 0.9999, 1, 0 }

static const struct {
    const char *name;
    eht_config config;
} MODELS[] = {
    {"lmht", {.kind = EHT_LMHT, EAGER, .tau = 0.3}},
    {"lmht-majority", {.kind = EHT_LMHT, EAGER, .tau = 0.3, .majority_leaves = 1}},
    {"gaht", {.kind = EHT_GAHT, EAGER, .tau = 0.15, GREEN}},
    {"compact", {.kind = EHT_COMPACT, EAGER, .tau = 0.3, GREEN}},
    {"arf", {FOREST, .forest = {5, EHT_SUBSET_SHARE, 0.6, 6, 1, ADWIN(0.01), ADWIN(0.3), 1, 0}}},
    {"arf-page-hinkley",
     {FOREST, .forest = {2, EHT_SUBSET_ROOT, 0, 1, 2, PAGE_HINKLEY(20), PAGE_HINKLEY(5), 1, 0}}},
    {"lmht-forest",
     {FOREST, .forest = {2, EHT_SUBSET_SHARE, 0.8, 6, 3, ADWIN(0.002), .avoid_path = 1}}},
};

typedef enum { NARROW, MIXED, BINARY, EXTREME, DRIFTING, N_STREAMS } stream_kind;
static const char *const STREAM_NAMES[] = {"narrow", "mixed", "binary", "extreme", "drifting"};

enum { MOST_COLUMNS = 44, N_LABELS = 4, N_WORDS = 3 };

typedef struct {
    size_t n_rows;
    uint32_t n_columns, n_nominals; /* nominals come last */
    double *values, *weights;
    int32_t *labels;
    double word_keys[N_WORDS];
} stream;

/* From 0 to 1, in steps of 2^-16. */
static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 48) / 65536;
}

/* Gaps, an offset, a late feature, a late class, codes, ids, words, weights, unlabelled rows. */
static void roughen(stream *self, size_t i, double *row, uint64_t *state) {
    row[1] += 1.7e9;
    if (row[2] < 0.2) row[2] = NAN;
    if (row[3] < 0.5 && self->labels[i] == 0) row[3] = INFINITY;
    if (i < self->n_rows / 3) row[4] = NAN;
    row[10] = (double)i;
    row[11] = row[11] < 0.1 ? NAN : row[11] < 0.5 ? -1 : 1243;
    row[12] = (int)(row[12] * N_WORDS);
    if (i > self->n_rows / 2 && row[12] == 2 && row[11] == -1) self->labels[i] = 3;
    if (uniform(state) < 0.05) self->labels[i] = -1;
    self->weights[i] = (int)(uniform(state) * 16) / 4.0;
}

static stream make_stream(stream_kind kind, size_t n_rows) {
    static const uint32_t WIDTHS[] = {5, 13, MOST_COLUMNS, 9, 4};
    static const double EXTREMES[] = {1e308, -1e308, 5e-324, -0.0, 1e-40, 1e39, -INFINITY, 1e149};
    static const char *const WORDS[N_WORDS] = {"eco", "boost", ""};
    stream self = {.n_rows = n_rows, .n_columns = WIDTHS[kind], .n_nominals = 3 * (kind == MIXED)};
    self.values = allocate(n_rows * self.n_columns, sizeof(double));
    self.labels = allocate(n_rows, sizeof(int32_t));
    self.weights = kind == MIXED ? allocate(n_rows, sizeof(double)) : NULL;
    for (int i = 0; i < N_WORDS; i++) self.word_keys[i] = eht_word_key(WORDS[i], strlen(WORDS[i]));
    uint64_t state = kind;
    for (size_t i = 0; i < n_rows; i++) {
        double *row = self.values + i * self.n_columns;
        for (uint32_t j = 0; j < self.n_columns; j++) row[j] = uniform(&state);
        self.labels[i] = row[0] < 0.4 ? 0 : row[1] < 0.5 ? 1 : 2;
        if (kind == MIXED) roughen(&self, i, row, &state);
        if (kind == BINARY) {
            for (uint32_t j = 2; j < self.n_columns; j++) row[j] = row[j] < 0.3;
            if (row[40] == 1) self.labels[i] = 3;
            if (i == n_rows / 2) row[12] = 7; /* the feature turns out not to be binary */
        }
        if (kind == EXTREME) {
            row[1] *= 0x1p-400, row[2] *= 0x1p400, row[3] *= 0x1p-1060, row[4] = 3;
            for (uint32_t j = 5; j < self.n_columns; j++)
                if (row[j] < (j - 4) / 16.0) row[j] = EXTREMES[(int)(uniform(&state) * 8)];
        }
        if (kind == DRIFTING) {
            size_t first = i / (n_rows / 3 + 1);
            self.labels[i] = (row[first] < 0.5) + 2 * (row[first + 1] < 0.5);
        }
    }
    return self;
}

static void free_stream(stream *self) {
    free(self->values), free(self->labels), free(self->weights);
}

/* A model, with what its caller must remember between calls. */
typedef struct {
    eht_config config;
    eht_model *model;
    eht_input columns[MOST_COLUMNS];
    int32_t classes[N_LABELS];
} session;

static session start(eht_config config, const stream *source) {
    session self = {.config = config};
    uint64_t needed;
    CHECK(eht_create(&config, &self.model, &needed) == EHT_OK);
    if (config.kind == EHT_FOREST) CHECK(eht_use_threads(self.model, 2, NULL, 0) == EHT_OK);
    for (uint32_t j = 0; j < source->n_columns; j++)
        self.columns[j] = (eht_input){-1, j >= source->n_columns - source->n_nominals, NULL, 0};
    if (source->n_nominals)
        self.columns[source->n_columns - 1] = (eht_input){-1, 1, source->word_keys, N_WORDS};
    for (int label = 0; label < N_LABELS; label++) self.classes[label] = -1;
    return self;
}

static eht_rows slice(session *self, const stream *source, size_t first, size_t end) {
    return (eht_rows){.values = source->values + first * source->n_columns,
                      .n_rows = end - first,
                      .n_columns = source->n_columns,
                      .columns = self->columns,
                      .labels = source->labels + first,
                      .classes = self->classes,
                      .n_labels = N_LABELS,
                      .weights = source->weights ? source->weights + first : NULL};
}

static eht_summary summary_of(const eht_model *model) {
    eht_summary summary;
    eht_summarize(model, &summary);
    return summary;
}

/* The caller frees the bytes. */
static uint8_t *saved(eht_model *model, size_t *length) {
    CHECK(eht_save(model, NULL, 0, length) == EHT_OK);
    uint8_t *bytes = allocate(*length, 1);
    size_t written;
    CHECK(eht_save(model, bytes, *length, &written) == EHT_OK && written == *length);
    return bytes;
}

/* Lists every tree, and explains the first row by each. Returns the number of nodes. */
static size_t look_inside(eht_model *model, const eht_rows *rows) {
    eht_summary summary = summary_of(model);
    size_t total = 0;
    for (uint32_t tree = 0; tree < summary.n_trees; tree++) {
        uint32_t count = eht_count_nodes(model, tree), open = 1;
        if (!count) continue; /* a forest's place for a tree that is not growing now */
        eht_node *nodes = allocate(count, sizeof *nodes);
        double *weights = allocate((size_t)count * summary.n_classes, sizeof *weights);
        CHECK(eht_list_nodes(model, tree, nodes, weights) == EHT_OK);
        for (const eht_node *node = nodes; node < nodes + count; node++) {
            CHECK(open && !isnan(node->value));
            open = node->kind == EHT_NODE_LEAF ? open - 1 : open + 1;
            CHECK(node->kind != EHT_NODE_NUMBER || node->feature < summary.n_numbers);
            CHECK(node->kind != EHT_NODE_NOMINAL || node->feature < summary.n_nominals);
        }
        CHECK(!open);
        eht_reasons reasons = {.features =
                                   allocate(summary.n_numbers + summary.n_nominals, sizeof(float))};
        CHECK(eht_explain(model, rows, tree, &reasons) == EHT_OK);
        CHECK(reasons.leaf < count && nodes[reasons.leaf].kind == EHT_NODE_LEAF);
        CHECK(reasons.answer < (int32_t)summary.n_classes);
        CHECK(reasons.rival < (int32_t)summary.n_classes);
        free(nodes), free(weights), free(reasons.features);
        total += count;
    }
    return total;
}

#endif
