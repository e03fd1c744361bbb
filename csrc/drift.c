#include "drift.h"

enum { LEAST_SIDE = 7 }; /* values on each side of a cut, as in MOA */

#define MOST_VALUE 1e100

struct eht_detector {
    eht_detector_config config;
    detector state;
    bool signalled; /* the state stays to be looked at, and restarts with the next value */
};

static bucket joined(bucket a, double a_size, bucket b, double b_size) {
    double gap = a.total * b_size - b.total * a_size;
    double between = a_size ? gap * gap / (a_size * b_size * (a_size + b_size)) : 0;
    return (bucket){a.total + b.total, a.squares + b.squares + between};
}

static int top_level(const adwin *self) {
    int level = 0;
    while (level + 1 < ADWIN_LEVELS && self->at_level[level + 1]) level++;
    return level;
}

/* Sums the rest afresh: subtracting the bucket would leave its rounding errors behind. */
static void drop_oldest(adwin *self, double unit) {
    int level = top_level(self);
    self->at_level[level]--;
    memmove(self->buckets, self->buckets + 1, --self->n_buckets * sizeof(bucket));
    self->whole = (bucket){0, 0}, self->width = 0;
    const bucket *next = self->buckets;
    for (double size = unit * (1 << level); level >= 0; level--, size /= 2)
        for (int i = 0; i < self->at_level[level]; i++, self->width += size)
            self->whole = joined(self->whole, self->width, *next++, size);
}

static void add_bucket(adwin *self, bucket added, double unit) {
    self->whole = joined(self->whole, self->width, added, unit);
    self->width += unit;
    self->buckets[self->n_buckets++] = added;
    uint32_t oldest = self->n_buckets;
    for (int level = 0; ++self->at_level[level] > BUCKETS_PER_LEVEL; level++) {
        if (level + 1 == ADWIN_LEVELS) {
            drop_oldest(self, unit);
            break;
        }
        oldest -= BUCKETS_PER_LEVEL + 1;
        bucket *pair = self->buckets + oldest++;
        double size = unit * (1 << level);
        pair[0] = joined(pair[0], size, pair[1], size);
        memmove(pair + 1, pair + 2, (--self->n_buckets - oldest) * sizeof(bucket));
        self->at_level[level] -= 2;
    }
}

/* Whether the means of an older and a newer part differ by more than chance (equation 3.1). */
static bool has_cut(const adwin *self, double delta, double unit) {
    double n = self->width, total = self->whole.total, older = 0, older_total = 0;
    if (self->n_buckets < 2 || n < 2 * LEAST_SIDE || self->whole.squares == 0) return false;
    double d = log2_of((float)(2 * log2_of((float)n) / LOG2_E / delta)) / LOG2_E;
    double spread = 2 * d * self->whole.squares;
    const bucket *next = self->buckets;
    int level = top_level(self);
    for (double size = unit * (1 << level); level >= 0; level--, size /= 2) {
        for (int i = self->at_level[level]; i--;) {
            older += size, older_total += next++->total;
            double newer = n - older, gap = older_total * n - total * older;
            /* A weaker form of the test that needs no division. */
            if (gap * gap <= spread * older * newer || MIN(older, newer) < LEAST_SIDE) continue;
            double q = 1 / (older - 4) + 1 / (newer - 4);
            if (fabs(gap) / (older * newer) > sqrt(q * spread / n) + d * q * 2 / 3) return true;
        }
    }
    return false;
}

static bool shrink(adwin *self, const eht_detector_config *config, double unit) {
    double total = self->whole.total, width = self->width;
    while (has_cut(self, config->delta, unit)) drop_oldest(self, unit);
    double rise = self->whole.total * width - total * self->width;
    return self->width < width && (rise > 0 ? config->rises : config->falls);
}

static bool add_to_sums(page_hinkley *self, const eht_detector_config *config, double value) {
    self->mean += (value - self->mean) / ++self->count;
    self->rise = config->alpha * self->rise + (value - self->mean - config->delta);
    self->fall = config->alpha * self->fall + (self->mean - value - config->delta);
    self->least_rise = MIN(self->least_rise, self->rise);
    self->least_fall = MIN(self->least_fall, self->fall);
    return self->count >= config->period &&
           ((config->rises && self->rise - self->least_rise > config->threshold) ||
            (config->falls && self->fall - self->least_fall > config->threshold));
}

void detector_restart(detector *self) { memset(self, 0, offsetof(adwin, buckets)); }
_Static_assert(sizeof(page_hinkley) <= offsetof(adwin, buckets), "a restart clears either kind");

bool detector_watch_bits(detector *self, const eht_detector_config *config, uint32_t bits) {
    enum { UNIT = 16 };
    if (config->kind == EHT_PAGE_HINKLEY) {
        for (int i = 0; i < 32; i++)
            if (add_to_sums(&self->sums, config, bits >> i & 1)) return true;
        return false;
    }
    for (int first = 0; first < 32; first += UNIT) {
        double ones = __builtin_popcount(bits >> first & ((1u << UNIT) - 1));
        add_bucket(&self->window, (bucket){ones, ones - ones * ones / UNIT}, UNIT);
    }
    return shrink(&self->window, config, UNIT);
}

static void archive_bucket(bucket *self, archive *file) {
    archive_doubles(file, &self->total, 1, -1e120, 1e120);
    archive_doubles(file, &self->squares, 1, 0, 1e240);
}

void detector_archive(detector *self, const eht_detector_config *config, archive *file) {
    if (config->kind == EHT_PAGE_HINKLEY) {
        page_hinkley *sums = &self->sums;
        double *values[] = {&sums->mean, &sums->rise, &sums->least_rise, &sums->fall,
                            &sums->least_fall};
        archive_doubles(file, &sums->count, 1, 0, 0x1p53);
        for (int i = 0; i < 5; i++) archive_doubles(file, values[i], 1, -1e120, 1e120);
        return;
    }
    adwin *window = &self->window;
    archive_doubles(file, &window->width, 1, 0, 0x1p53);
    archive_bucket(&window->whole, file);
    archive_u32(file, &window->since_test, INT32_MAX);
    window->n_buckets = 0;
    for (int level = 0; level < ADWIN_LEVELS; level++) {
        uint16_t count = window->at_level[level];
        archive_u16(file, &count, !level || window->at_level[level - 1] ? BUCKETS_PER_LEVEL : 0);
        window->n_buckets += window->at_level[level] = (uint8_t)count;
    }
    for (uint32_t i = 0; i < window->n_buckets; i++) archive_bucket(&window->buckets[i], file);
}

eht_detector *eht_detector_create(const eht_detector_config *config) {
    eht_detector *self = calloc(1, sizeof *self);
    if (self) self->config = *config;
    return self;
}

void eht_detector_free(eht_detector *self) { free(self); }

int eht_detector_update(eht_detector *self, double value) {
    if (!(fabs(value) <= MOST_VALUE)) return -1;
    if (self->signalled) detector_restart(&self->state);
    if (self->config.kind == EHT_PAGE_HINKLEY)
        return self->signalled = add_to_sums(&self->state.sums, &self->config, value);
    adwin *window = &self->state.window;
    add_bucket(window, (bucket){value, 0}, 1);
    if (++window->since_test >= self->config.period) window->since_test = 0;
    return self->signalled = !window->since_test && shrink(window, &self->config, 1);
}

eht_window eht_detector_window(const eht_detector *self) {
    const adwin *window = &self->state.window;
    if (self->config.kind == EHT_PAGE_HINKLEY)
        return (eht_window){self->state.sums.count, self->state.sums.mean, 0, self->signalled};
    double width = MAX(window->width, 1);
    return (eht_window){window->width, window->whole.total / width, window->whole.squares / width,
                        self->signalled};
}

size_t eht_detector_archive(eht_detector *self, uint8_t *buffer, size_t capacity, int loading) {
    archive file = {.bytes = buffer, .capacity = capacity, .loading = loading};
    archive_bool(&file, &self->signalled);
    detector_archive(&self->state, &self->config, &file);
    return file.damaged ? 0 : file.position;
}
