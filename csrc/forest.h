/* The random forests: ARF (Gomes et al. 2017), and LMHT's forest as ARF less some of its parts.
 *
 * Member i owns tree i and, where there are warnings, the background tree n_trees + i. Members
 * share nothing that changes, so each takes many rows in turn, on whichever thread owns it. */
#ifndef EHT_FOREST_H
#define EHT_FOREST_H

#include "drift.h"
#include "model.h"
#include "workers.h"

/* A member's errors are reviewed after this many labelled rows. */
enum { REVIEW_ROWS = 32, POISSON_BITS = 10 };

typedef struct {
    uint64_t random; /* draws the rows' weights */
    uint64_t drifts;
    double rows, right; /* reviewed since the tree took its place */
    uint32_t errors;    /* since the last review; the latest is the top bit */
    uint32_t unreviewed;
    uint64_t unused[3]; /* threads do not share a cache line */
} member;

/* One thread's working memory for one slice of rows. */
typedef struct {
    float *votes; /* by class, then row */
    uint32_t votes_stride;
    float *scores; /* one tree's, by class, then row of a stretch */
    float *own;    /* rows in their leaves' own layouts */
    uint32_t own_stride, own_rows;
} desk;

typedef struct {
    uint8_t poisson[1 << POISSON_BITS]; /* the distribution's quantiles */
    member *members;
    detector *detectors; /* by member: for drift, then for warnings; as many as are in use */
    uint32_t latest;     /* the last label, which answers when no tree can */
    uint32_t n_threads, n_cores;
    uint16_t cores[EHT_MAX_THREADS];
    workers *team;
    struct {
        block rows;
        desk *desks; /* by worker */
    } ring[RING_SLOTS];
} forest;

uint32_t forest_subset_size(const eht_forest_config *config, const schema *known);
uint32_t forest_pick_features(tree *owner, const leaf *parent, const test *question,
                              uint16_t *picked);
/* Updates a member's accuracy and detectors, and starts or replaces its trees as they signal. */
void forest_review(eht_model *model, uint32_t index);
void forest_run(eht_model *model, const block *rows, const eht_answers *answers);

#endif
