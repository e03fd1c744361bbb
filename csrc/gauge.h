/* A running estimate of where a feature lies and how much it varies, which one spike cannot move.
 *
 * Until it has seen GAUGE_VALUES distinct values it uses their median; then a running mean and
 * mean deviation of clipped values. Repeats are ignored, or a feature that mostly rests would
 * seem not to vary at all. */
#ifndef EHT_GAUGE_H
#define EHT_GAUGE_H

#include "archive.h"

enum { GAUGE_VALUES = 6 };

typedef struct {
    double centre, spread;       /* spread is 0 until a second value is seen */
    double values[GAUGE_VALUES]; /* sorted; past the warm-up, only the last value, at 0 */
    uint32_t count, unused;
} gauge;

void gauge_observe(gauge *self, double value);
void gauge_archive(gauge *self, archive *file);

#endif
