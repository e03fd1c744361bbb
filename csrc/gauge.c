#include "gauge.h"

enum { HORIZON = 1024 }; /* values that the running estimate remembers */

#define LARGEST 1e150 /* keeps differences, and the inverse of the spread, finite */
#define CLIP_SPREADS 6
#define DEVIATIONS_PER_MEAN_DISTANCE 1.25 /* for a normal distribution */

static void insert_sorted(double *values, uint32_t count, double value) {
    for (; count && values[count - 1] > value; count--) values[count] = values[count - 1];
    values[count] = value;
}

static void estimate_by_median(gauge *self) {
    double lower = self->values[(self->count - 1) / 2], upper = self->values[self->count / 2];
    self->centre = fabs(lower) <= fabs(upper) ? lower : upper;
    double distances[GAUGE_VALUES];
    for (uint32_t i = 0; i < self->count; i++)
        insert_sorted(distances, i, fabs(self->values[i] - self->centre));
    self->spread = self->count == 2 ? distances[1] / 2 : distances[self->count / 2];
}

void gauge_observe(gauge *self, double value) {
    if (!(fabs(value) < LARGEST)) return;
    value += 0.0; /* -0 and 0 give one model */
    if (self->count < GAUGE_VALUES) {
        for (uint32_t i = 0; i < self->count; i++)
            if (self->values[i] == value) return;
        insert_sorted(self->values, self->count++, value);
        estimate_by_median(self);
    } else if (value != self->values[0]) {
        self->values[0] = value;
        self->count += self->count < HORIZON;
        double limit = CLIP_SPREADS * self->spread, rate = 1.0 / self->count;
        double distance = CLAMP(value - self->centre, -limit, limit);
        self->centre += distance * rate;
        self->spread += (DEVIATIONS_PER_MEAN_DISTANCE * fabs(distance) - self->spread) * rate;
    }
    if (self->count > 1) self->spread = MAX(self->spread, 1 / LARGEST);
}

void gauge_archive(gauge *self, archive *file) {
    archive_u32(file, &self->count, HORIZON);
    archive_doubles(file, &self->centre, 1, -LARGEST, LARGEST);
    archive_doubles(file, &self->spread, 1, self->count > 1 ? 1 / LARGEST : 0, 4 * LARGEST);
    archive_doubles(file, self->values, self->count < GAUGE_VALUES ? self->count : 1, -LARGEST,
                    LARGEST);
}
