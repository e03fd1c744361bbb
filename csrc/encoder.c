#include "encoder.h"

enum { EAGER_SAMPLES = 64, MOST_SAMPLE_PERIOD = 1024 };

uint64_t encoder_bytes(const schema *most) {
    uint64_t lanes = most->groups * LANES;
    return 2 * heap_charge(lanes * sizeof(double)) + heap_charge(lanes * sizeof(gauge)) +
           categories_bytes(most->n_categories, most->n_nominals);
}

static void resize(encoder *self, schema wanted) {
    size_t lanes = wanted.groups * LANES;
    heap *memory = &self->memory;
    self->origin = heap_resize(memory, self->origin, lanes * sizeof(double));
    self->scale = heap_resize(memory, self->scale, lanes * sizeof(double));
    self->gauges = heap_resize(memory, self->gauges, wanted.gaussian * LANES * sizeof(gauge));
    categories_resize(&self->categories, memory, wanted.n_categories, wanted.n_nominals);
    if (memory->failed) return;
    for (size_t lane = self->schema.groups * LANES; lane < lanes; lane++) self->scale[lane] = 1;
    self->schema = wanted;
}

void encoder_free(encoder *self) { resize(self, (schema){0}); }

void encoder_bind(const encoder *self, binding *bound) {
    const schema *known = &self->schema;
    const eht_rows *rows = bound->rows;
    uint32_t lanes = known->groups * LANES, n_bound = 0;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        bool native = !rows->columns && lane < known->n_numbers;
        bound->sources[lane] = native ? lane : 0;
        bound->nudges[lane] = native ? NUDGE : NAN;
    }
    for (uint32_t j = 0; j < known->n_nominals; j++)
        bound->nominals[j] = rows->columns ? -1 : (int32_t)(known->n_numbers + j);
    bound->n_untaught = 0;
    for (uint32_t i = 0; rows->columns && i < rows->n_columns; i++) {
        uint32_t at = rows->order ? rows->order[i] : i;
        const eht_input *column = &rows->columns[at];
        if (column->index < 0) {
            bound->untaught[bound->n_untaught++] = at;
        } else if (column->nominal) {
            bound->nominals[column->index] = (int32_t)at;
        } else {
            n_bound += isnan(bound->nudges[column->index]) != 0;
            bound->sources[column->index] = at;
            bound->nudges[column->index] = NUDGE;
        }
    }
    bound->complete = !rows->columns || n_bound == known->n_numbers;
    for (uint32_t first = 0; first < lanes; first += LANES) {
        bool consecutive = true;
        for (uint32_t i = 1; rows->columns && i < LANES; i++)
            consecutive &= isnan(bound->nudges[first + i]) ||
                           bound->sources[first + i] == bound->sources[first] + i;
        bound->consecutive[first / LANES] = consecutive;
    }
}

static bool is_binary(double value) { return (float)value == 0 || (float)value == 1; }

static double number_at(const binding *bound, const double *row, uint32_t lane) {
    return isnan(bound->nudges[lane]) ? NAN : row[bound->sources[lane]];
}

void encoder_admit_features(encoder *self, binding *bound, const double *row, bool first_row) {
    schema old = self->schema, wanted = old;
    /* In a wide row the values that look binary go last, where they can share counter groups.
     * A narrow row keeps its order, which encodes faster. */
    bool wide = false;
    for (uint32_t i = 0, present = 0; i < bound->n_untaught; i++)
        wide = (present += isfinite(row[bound->untaught[i]]) != 0) > 2 * LANES;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < bound->n_untaught; i++) {
            eht_input *column = &bound->rows->columns[bound->untaught[i]];
            double value = row[bound->untaught[i]];
            if (!isfinite(value) || pass != (wide && !column->nominal && is_binary(value)))
                continue;
            column->index = (int32_t)(column->nominal ? wanted.n_nominals++ : wanted.n_numbers++);
        }
    }
    wanted.groups = padded_groups(wanted.n_numbers);
    resize(self, wanted);
    if (self->memory.failed) return;
    encoder_bind(self, bound);

    /* A late feature was missing from the rows before it, which a counter cannot record. */
    for (uint32_t lane = old.gaussian * LANES; lane < wanted.n_numbers; lane++)
        if (!is_binary(number_at(bound, row, lane)) || (lane >= old.n_numbers && !first_row))
            wanted.gaussian = padded_groups(lane + 1);
    resize(self, wanted);
    if (self->memory.failed) return;
    for (uint32_t lane = old.gaussian * LANES; lane < MIN(old.n_numbers, wanted.gaussian * LANES);
         lane++)
        gauge_observe(&self->gauges[lane], 0);
    if (wanted.n_numbers != old.n_numbers || wanted.gaussian != old.gaussian)
        encoder_expect_change(self);
}

void encoder_expect_change(encoder *self) {
    self->until_sample = 1;
    self->eager_samples = EAGER_SAMPLES;
}

static bool has_strayed(const encoder *self, uint32_t lane, double ratio, double shift) {
    const gauge *estimate = &self->gauges[lane];
    if (estimate->count < 2) return estimate->count && estimate->centre != self->origin[lane];
    double deviation = estimate->spread * self->scale[lane];
    return deviation > ratio || deviation * ratio < 1 ||
           fabs(estimate->centre - self->origin[lane]) > shift * estimate->spread;
}

bool encoder_sample(encoder *self, const binding *bound, const double *row,
                    const tolerance *limits) {
    self->eager_samples =
        MIN(self->eager_samples - (self->eager_samples > 0), limits->eager_samples);
    self->until_sample = self->eager_samples ? 1 : limits->sample_period;
    bool strayed = false;
    for (uint32_t lane = 0; lane < MIN(self->schema.n_numbers, self->schema.gaussian * LANES);
         lane++) {
        gauge_observe(&self->gauges[lane], number_at(bound, row, lane));
        strayed |= has_strayed(self, lane, limits->ratio, limits->shift);
    }
    return strayed;
}

bool encoder_rescale(encoder *self, uint32_t lane, const tolerance *limits, rescaling *change) {
    if (!has_strayed(self, lane, (1 + limits->ratio) / 2, limits->shift / 2)) return false;
    const gauge *estimate = &self->gauges[lane];
    double scale = estimate->count < 2 ? self->scale[lane] : 1 / estimate->spread;
    *change = (rescaling){lane, MIN(scale / self->scale[lane], 1e100),
                          (self->origin[lane] - estimate->centre) * scale};
    self->origin[lane] = estimate->centre;
    self->scale[lane] = scale;
    return true;
}

void encoder_archive(encoder *self, archive *file) {
    schema stored = self->schema;
    archive_section(file, "ENCO");
    archive_u32(file, &stored.n_numbers, EHT_MAX_NUMBERS);
    archive_u32(file, &stored.n_nominals, EHT_MAX_NOMINALS);
    archive_u32(file, &stored.n_classes, EHT_MAX_CLASSES);
    stored.groups = padded_groups(stored.n_numbers);
    archive_u32(file, &stored.gaussian, stored.groups);
    archive_bool(file, &stored.gaps);
    archive_u32(file, &self->until_sample, MOST_SAMPLE_PERIOD);
    archive_u32(file, &self->eager_samples, EAGER_SAMPLES);
    if (file->loading) resize(self, stored);
    if (self->memory.failed) return;
    for (uint32_t lane = 0; lane < MIN(stored.n_numbers, stored.gaussian * LANES); lane++) {
        archive_doubles(file, &self->origin[lane], 1, -1e150, 1e150);
        archive_doubles(file, &self->scale[lane], 1, 1e-151, 1e151);
        gauge_archive(&self->gauges[lane], file);
    }
    categories_archive(&self->categories, &self->memory, stored.n_nominals, file);
    self->schema.n_categories = self->categories.count;
}
