/* CompactGAHT: GAHT whose leaves blend eight cheap predictors. This file lays out what they keep;
 * kernel/blend.h predicts and learns with it. */
#ifndef EHT_COMPACT_H
#define EHT_COMPACT_H

#include "model.h"
#include "sketch.h"

/* A class's scores fill one vector, a lane for each predictor. */
enum {
    LEAF_LINEAR,    /* softmax regression in the leaf, inherited by its children */
    LEAF_ROWS,      /* nearness to the class's remembered rows in the leaf */
    STREAM_LINEAR,  /* one softmax regression for the whole stream */
    STREAM_ROWS,    /* nearness to the stream's latest rows */
    LEAF_COUNTS,    /* the class's share of the leaf's recent rows */
    LASTING_LINEAR, /* the long-run mean of the stream's regression */
    STREAM_BAYES,   /* naive Bayes for the whole stream */
    RARE_CLASS,     /* a rare class that naive Bayes is sure of, which most leaves have never met */
    BLENDED = RARE_CLASS, /* where scores have become odds, this lane holds the blend's */
};

/* Building with a predictor's bit set here leaves it out, which shows what it is worth. */
#ifndef EHT_WITHOUT
#define EHT_WITHOUT 0
#endif
#define USES(predictor) (!(EHT_WITHOUT >> (predictor)&1))

enum { STREAM_SKETCHES = 16, LEAF_SKETCH_BYTES = 1024, LEAST_SKETCHES = 32 };

/* A row's band chooses its blend. The first four say how far it lies from the stream's latest rows,
 * compared with what is usual, so late or stopped labels are noticed without a clock. Where labels
 * come in long runs, every blend learns to repeat the run's label; so rows that the run says
 * nothing about get a fifth, which is barred from the predictors that favour what came last. */
enum { NEAR_BAND, FAR_BAND = 2, FARTHEST_BAND, RUN_BAND, BANDS };

/* A linear model has a weight for each lane, then for each category. */
INLINE uint32_t linear_width(const shape *form) {
    return (form->groups + form->category_groups) * LANES;
}

/* What a class has in a leaf's annex or in the stream's state. Its linear weights follow. */
typedef struct {
    float own[LANES]; /* the linear model's bias and a leaf's share, in their predictors' lanes */
} class_state;

/* An entry's annex: this, the linear weights, then the sketches. */
typedef struct {
    ring ring;
    uint32_t passed_over; /* rows since one was remembered */
    uint32_t unused[6];
    class_state state;
} class_annex;

typedef struct {
    float squared_error; /* of the linear model, summed; it shortens the steps */
    uint32_t unused[7];
} leaf_annex;

/* Rows that a leaf remembers of each class. */
INLINE uint32_t leaf_capacity(const shape *form) {
    uint32_t rows = LEAF_SKETCH_BYTES / (MAX(sketch_chunks(form), 1) * BLOCK_CHUNK) * LANES;
    return CLAMP(rows, LEAST_SKETCHES, MOST_SKETCHES);
}

INLINE float *weights_of(const class_state *state) { return (float *)(state + 1); }
INLINE leaf_annex *annex_of_leaf(const leaf *self) {
    return (leaf_annex *)((char *)self + self->annex);
}

INLINE class_annex *annex_of(const leaf *self, uint32_t k) {
    return (class_annex *)((char *)leaf_entry(self, k) + self->entry_annex);
}

INLINE sketches sketches_of(const leaf *self, uint32_t k) {
    class_annex *annex = annex_of(self, k);
    return (sketches){(uint8_t *)(weights_of(&annex->state) + linear_width(&self->shape)),
                      &annex->ring, &self->shape, leaf_capacity(&self->shape)};
}

/* What the model keeps about the stream as a whole. */
typedef struct {
    float blend[BANDS][LANES], mean_square[BANDS][LANES];
    float labels[STREAM_SKETCHES]; /* -1 until filled */
    struct {
        float log_distance;        /* to the nearest of the stream's latest rows */
        float distance, deviation; /* to the nearest row in the leaf */
        float weight, error;
    } usual;
    float latest_error;     /* over fewer rows than the usual one */
    uint32_t until_verdict; /* rows, while the tree is in doubt */
    float rows;             /* learned, up to a limit */
    struct {
        float length;  /* of the present run of one label */
        float brevity; /* the running mean of 1 / length, over past runs */
        float step,
            stride; /* usual distances, within a run, to the last row and to the 16th last */
    } runs;
    ring ring;
    shape shape;
    leaf *bayes; /* sees every row, and has every class, by label */
    uint8_t *sketches;
    float *classes; /* for each, a class_state and its weights; then their long-run means */
} stream;

extern const predictor stream_bayes;

enum { STATES_PER_CLASS = 2 };

INLINE class_state *stream_state(float *classes, uint32_t width, size_t index) {
    return (class_state *)(classes + index * (LANES + width));
}

INLINE class_state *stream_class(float *classes, uint32_t width, size_t label) {
    return stream_state(classes, width, STATES_PER_CLASS * label);
}

INLINE class_state *lasting_class(float *classes, uint32_t width, size_t label) {
    return stream_state(classes, width, STATES_PER_CLASS * label + 1);
}

/* Rises when RARE_CLASS claims a row wrongly, and fades with the long-run mean that it lies in. */
INLINE float *doubt_of(float *classes, uint32_t width, size_t label) {
    return &lasting_class(classes, width, label)->own[RARE_CLASS];
}

INLINE sketches stream_sketches(stream *self) {
    return (sketches){self->sketches, &self->ring, &self->shape, STREAM_SKETCHES};
}

#define LEAST_SHARE 0x1p-20f /* shares decay to this and not to a denormal */

/* The two hooks of compact_split.c; see `insist` and `review` in leaf.h. */
bool compact_shelter(const leaf *parent, test *question);
void compact_review(const leaf *parent, float merit, test *question, float *right);

#endif
