/* Change detectors: ADWIN (Bifet and Gavalda 2007) and the Page-Hinkley test. Both are plain
 * values of a fixed size, and start as zeros. */
#ifndef EHT_DRIFT_H
#define EHT_DRIFT_H

#include "archive.h"

enum { ADWIN_LEVELS = 24, BUCKETS_PER_LEVEL = 5 };

typedef struct {
    double total, squares; /* squares: summed squared distance from the mean */
} bucket;

/* A window of the latest values. A bucket of level k sums up 2^k units of them. */
typedef struct {
    double width;
    bucket whole;
    uint32_t n_buckets, since_test;
    uint8_t at_level[ADWIN_LEVELS];
    bucket buckets[ADWIN_LEVELS * BUCKETS_PER_LEVEL + 1]; /* oldest first */
} adwin;

typedef struct {
    double count, mean;
    double rise, least_rise, fall, least_fall; /* cumulative sums, and their minima */
} page_hinkley;

typedef union {
    adwin window;
    page_hinkley sums;
} detector;

void detector_restart(detector *self);
/* Takes 32 values of 0 or 1, the oldest in bit 0. True if their mean has changed. */
bool detector_watch_bits(detector *self, const eht_detector_config *config, uint32_t bits);
void detector_archive(detector *self, const eht_detector_config *config, archive *file);

#endif
