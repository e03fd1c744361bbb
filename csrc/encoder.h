/* Turns a caller's doubles into the rows that learners see.
 *
 * An encoded row is floats, NaN where missing. Number i is at row[i], shifted and scaled to about
 * mean 0 and deviation 1: float32 could not otherwise tell apart readings with a large offset.
 * Nominal j is at row[-1 - j], as its category's number. */
#ifndef EHT_ENCODER_H
#define EHT_ENCODER_H

#include "categories.h"
#include "gauge.h"

/* Numbers fill `groups` groups of lanes. Those past the first `gaussian` groups have only ever
 * been 0 or 1: they are not scaled, and a leaf needs only a counter for each. */
typedef struct {
    uint32_t n_numbers, n_nominals, n_categories, n_classes;
    uint32_t gaussian, groups;
    bool gaps; /* a number has been missing from a learned row */
} schema;

typedef struct {
    heap memory;
    schema schema;
    categories categories;
    double *origin, *scale; /* encoded = (value - origin) * scale */
    gauge *gauges;          /* for the Gaussian groups */
    uint32_t until_sample;  /* learned rows until the gauges next see one */
    uint32_t eager_samples; /* rows still to be sampled one after another */
} encoder;

/* Where one call's rows keep each feature. */
typedef struct {
    const eht_rows *rows;
    size_t readable;    /* values from the start of the block's last row to the array's end */
    uint32_t *sources;  /* a number's column */
    float *nudges;      /* NUDGE for a number that has a column, else NaN */
    bool *consecutive;  /* a group's columns lie side by side */
    int32_t *nominals;  /* a nominal's column, or -1 */
    uint32_t *untaught; /* columns that have no feature yet */
    uint32_t n_untaught;
    bool complete; /* every number has a column */
} binding;

/* Adding and subtracting this rounds away values whose squares would be denormal, which 32-bit
 * NEON would flush and other kernels would not. */
#define NUDGE 0x1p-20f

/* How far a feature may stray from mean 0 and deviation 1 before it is encoded anew. */
typedef struct {
    uint32_t sample_period, eager_samples; /* rows between samples; samples in a row after news */
    double ratio, shift;
} tolerance;

/* new encoded value = old * factor + offset */
typedef struct {
    uint32_t lane;
    double factor, offset;
} rescaling;

INLINE float rescaled(const rescaling *change, float value) {
    double moved = value * change->factor + change->offset;
    return ((float)CLAMP(moved, -FAR, FAR) + NUDGE) - NUDGE;
}

INLINE uint32_t padded_groups(uint32_t lanes) { return with_room(groups_for(lanes)); }

typedef struct {
    int32_t column; /* or -1 */
    const double *keys;
    double n_keys;
} nominal_source;

INLINE nominal_source binding_nominal(const binding *bound, uint32_t nominal) {
    int32_t at = bound->nominals[nominal];
    if (at < 0 || !bound->rows->columns) return (nominal_source){at, NULL, 0};
    return (nominal_source){at, bound->rows->columns[at].keys,
                            MIN(bound->rows->columns[at].n_keys, INT32_MAX)};
}

INLINE double nominal_value(nominal_source from, const double *row) {
    double value = from.column < 0 ? NAN : row[from.column];
    if (!from.keys) return value;
    return value >= 0 && value < from.n_keys ? from.keys[(int32_t)value] : NAN;
}

/* As categories are stored: -0 becomes 0. NaN if the row lacks the nominal, or has an infinity. */
INLINE double nominal_key(nominal_source from, const double *row) {
    double value = nominal_value(from, row);
    return value + (value - value);
}

/* The most that an encoder holds for this schema. */
uint64_t encoder_bytes(const schema *most);
void encoder_free(encoder *self);
void encoder_bind(const encoder *self, binding *bound);

/* Gives indexes to the row's new features, and Gaussian groups to numbers that need them. */
void encoder_admit_features(encoder *self, binding *bound, const double *row, bool first_row);
/* Restarts close sampling, as something new may bring a new range of values. */
void encoder_expect_change(encoder *self);
/* Shows the row to the gauges. True if some feature should now be encoded anew. */
bool encoder_sample(encoder *self, const binding *bound, const double *row,
                    const tolerance *limits);
/* Moves a lane to its gauge if it is well on the way out of tolerance. */
bool encoder_rescale(encoder *self, uint32_t lane, const tolerance *limits, rescaling *change);
void encoder_archive(encoder *self, archive *file);

#endif
