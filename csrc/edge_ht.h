/* edge_ht: decision trees that learn from a stream, one row at a time, inside a byte budget.
 *
 * A model has no schema. Features, classes and categories get their index from the row that first
 * teaches them, so a stream gives the same model however it is cut into calls. Names stay with
 * the caller. A model must not be used by two calls at once.
 *
 * cffi reads this header, so it uses the preprocessor only for guards and includes. */
#ifndef EDGE_HT_H
#define EDGE_HT_H

#include <stddef.h>
#include <stdint.h>

/* A failed call leaves the model as it was, except that after EHT_NO_MEMORY it can only be freed.
 */
typedef enum {
    EHT_OK,
    EHT_BAD_ARGUMENT,
    EHT_BAD_WEIGHT,
    EHT_TOO_MANY_CLASSES,
    EHT_TOO_MANY_FEATURES,
    EHT_OVER_BUDGET,
    EHT_DAMAGED,
    EHT_NO_MEMORY,
} eht_status;

const char *eht_status_text(eht_status status);

enum { EHT_MAX_CLASSES = 256, EHT_MAX_NUMBERS = 60000, EHT_MAX_NOMINALS = 4096 };

/* Kernels. The best one that the CPU can run is used unless another is chosen. */

const char *eht_simd(void);
/* The names that this CPU can run, best first; NULL past the last. */
const char *eht_simd_available(uint32_t index);
/* Call while no model is running. */
eht_status eht_simd_use(const char *name);

/* Change detectors. Each watches the mean of a series, and starts afresh after it signals. */

typedef struct eht_detector eht_detector;

typedef enum { EHT_ADWIN, EHT_PAGE_HINKLEY } eht_detector_kind;

typedef struct {
    eht_detector_kind kind;
    uint32_t period; /* values between ADWIN's tests, or before Page-Hinkley's first */
    double delta;    /* ADWIN: a false alarm's chance, 1e-30 to 1; Page-Hinkley: change ignored */
    double threshold, alpha; /* Page-Hinkley: the alarm level and the forgetting factor */
    int rises, falls;        /* the changes to signal */
} eht_detector_config;

typedef struct {
    double width, mean, variance; /* only ADWIN gives a variance */
    int signalled;                /* by the last value */
} eht_window;

/* NULL without memory. */
eht_detector *eht_detector_create(const eht_detector_config *config);
void eht_detector_free(eht_detector *detector);
/* 1 on a change, else 0; -1, with no effect, for NaN or a value beyond +-1e100. */
int eht_detector_update(eht_detector *detector, double value);
eht_window eht_detector_window(const eht_detector *detector);
/* Saves the state if it fits, or loads it. Returns its length, or 0 if it is damaged. */
size_t eht_detector_archive(eht_detector *detector, uint8_t *buffer, size_t capacity, int loading);

/* Models. */

typedef struct eht_model eht_model;

typedef enum { EHT_LMHT, EHT_GAHT, EHT_COMPACT, EHT_FOREST } eht_kind;

enum { EHT_MAX_TREES = 4096, EHT_MAX_THREADS = 256 };

/* How many of M features a leaf of a forest observes. */
typedef enum {
    EHT_SUBSET_SHARE,      /* round(subset M) */
    EHT_SUBSET_COUNT,      /* subset */
    EHT_SUBSET_ROOT,       /* round(sqrt(M)) + 1 */
    EHT_SUBSET_FLOOR_ROOT, /* floor(sqrt(M)) */
} eht_subset_rule;

typedef struct {
    uint32_t n_trees;
    eht_subset_rule subset_rule;
    double subset;
    double poisson; /* the mean number of times that a tree counts a row */
    uint64_t seed;
    eht_detector_config drift, warning; /* each is off unless it signals rises */
    int weighted_votes;                 /* by each tree's accuracy */
    int avoid_path;                     /* a leaf picks no binary feature that is tested above it */
} eht_forest_config;

typedef struct {
    eht_kind kind;
    uint64_t max_bytes;
    double grace_period;     /* weight that a leaf learns between split attempts */
    double delta;            /* the Hoeffding bound's chance of a wrong split */
    double tau;              /* bound under which a tie is broken */
    double deactivate_below; /* GAHT: a leaf's share of the traffic, 1 being an even share */
    double grow_fast_above;
    int majority_leaves; /* predict by class counts instead of adaptive naive Bayes */
    eht_forest_config forest;
} eht_config;

/* The caller frees *model. On EHT_OVER_BUDGET, *needed is the least max_bytes that would do. */
eht_status eht_create(const eht_config *config, eht_model **model, uint64_t *needed);
void eht_free(eht_model *model);

/* Lets a forest share large calls among threads, which changes no result. Thread i is pinned to
 * cores[i % n_cores], if any are given. */
eht_status eht_use_threads(eht_model *model, uint32_t n_threads, const uint16_t *cores,
                           uint32_t n_cores);
/* The number of times that a forest has replaced a tree. */
uint64_t eht_count_drifts(const eht_model *model);

typedef struct {
    int32_t index;      /* among the model's numbers or nominals; -1 until taught, then set */
    int32_t nominal;    /* the values are category keys, not quantities */
    const double *keys; /* if not NULL, the values are indexes into these category keys */
    size_t n_keys;
} eht_input;

typedef struct {
    const double *values; /* n_rows by n_columns; NaN and infinities are missing */
    size_t n_rows;
    uint32_t n_columns;
    eht_input *columns;    /* NULL: the model's numbers in index order, then its nominals */
    const uint32_t *order; /* features first taught by one row get indexes in this column order */
    const int32_t *labels; /* a row's index into classes, -1 if unlabelled; NULL learns nothing */
    int32_t *classes;      /* a label's class; -1 until taught, then set */
    uint32_t n_labels;
    const double *weights; /* 0, or 1e-9 to 1e12; NULL is all 1 */
    size_t delay;          /* row i is learned after row i + delay is answered */
    size_t answered;       /* leading rows that need no answer */
    size_t held_back;      /* trailing rows that are not learned */
} eht_rows;

/* One entry for each row after the first `answered`. */
typedef struct {
    int32_t *classes;     /* -1 before the first label */
    float *probabilities; /* optional; the caller zeroes it */
    uint32_t stride;      /* floats a row: at least the classes known when the call ends */
    float *unfamiliar;    /* optional, from 0 to 1; only CompactGAHT writes it */
} eht_answers;

/* Answers each row, unless `answers` is NULL, and learns those with a label. `needed` is as above.
 */
eht_status eht_run(eht_model *model, const eht_rows *rows, const eht_answers *answers,
                   uint64_t *needed);

/* The category key of a word. It differs from every number that could serve as a code. */
double eht_word_key(const char *utf8, size_t length);

/* Looking inside. */

typedef struct {
    uint64_t bytes, rows_learned;
    uint32_t n_numbers, n_nominals, n_categories, n_classes, n_trees;
} eht_summary;

void eht_summarize(const eht_model *model, eht_summary *summary);

/* Categories are numbered in the order taught. Returns the key and sets the owning nominal. */
double eht_category(const eht_model *model, uint32_t category, uint32_t *nominal);

typedef enum { EHT_LEAF_DEACTIVATED, EHT_LEAF_HOEFFDING, EHT_LEAF_FAST } eht_leaf_state;
typedef enum { EHT_NODE_LEAF, EHT_NODE_NUMBER, EHT_NODE_NOMINAL } eht_node_kind;

typedef struct {
    eht_node_kind kind;
    uint32_t feature;
    double value;      /* rows go right above this threshold, or if they have this category key */
    int missing_right; /* the way taken by a row without the feature */
    eht_leaf_state state;
} eht_node;

uint32_t eht_count_nodes(const eht_model *model, uint32_t tree);
/* Fills eht_count_nodes() nodes in preorder and, if not NULL, a zeroed row of class weights each.
 */
eht_status eht_list_nodes(const eht_model *model, uint32_t tree, eht_node *nodes, double *weights);

enum { EHT_MAX_PREDICTORS = 8 };

/* Why a tree answered a row as it did. Evidence is in bits, for `answer` against `rival`. */
typedef struct {
    int32_t answer, rival; /* the two likeliest classes, or -1 */
    uint32_t leaf;         /* in the order of eht_list_nodes() */
    float predictors[EHT_MAX_PREDICTORS];
    float *features; /* zeroed by the caller: one for each number, then each nominal */
} eht_reasons;

/* Explains the first row. */
eht_status eht_explain(eht_model *model, const eht_rows *rows, uint32_t tree, eht_reasons *reasons);

/* Storage. The bytes are the same on every machine; the caller adds a version and a checksum. */

/* Sets *length to the bytes needed, and writes them if they fit in `capacity`. */
eht_status eht_save(eht_model *model, uint8_t *buffer, size_t capacity, size_t *length);
/* Checks every value, so any bytes are safe to pass. `config` is that of the saved model. */
eht_status eht_load(const eht_config *config, const uint8_t *buffer, size_t length,
                    eht_model **model);

#endif
