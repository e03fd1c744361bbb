/* eht_run(): cuts a call's rows into blocks for the learner.
 *
 * A block ends before any learned row that changes the schema or the encoding. That row is still
 * answered in the old encoding, then the change is made, then the row is learned. So the result
 * does not depend on where calls or blocks begin. */
#include "kernel.h"

enum { STACK_SCRATCH_BYTES = 24 << 10, BLOCK_BYTES_PER_ROW = 256 };

typedef enum { NO_CHANGE, NEW_SCHEMA, NEW_SCALE } change;

typedef struct {
    eht_model *model;
    const eht_rows *rows;
    binding bound;
    block block;
    uint32_t capacity; /* of the block */
    size_t answered, learned, learnable;
    uint32_t lessons; /* the block's steps that learn */
    bool answers;     /* the call wants any */
    bool sampled;     /* the next row to learn has been shown to the encoder */
} pass;

static bool teaches(const eht_rows *rows, size_t row) {
    return rows->labels[row] >= 0 && (!rows->weights || rows->weights[row] > 0);
}

static eht_status check_columns(const eht_rows *rows, size_t learnable, schema *most) {
    schema known = *most;
    if (!rows->columns)
        return rows->n_columns == known.n_numbers + known.n_nominals ? EHT_OK : EHT_BAD_ARGUMENT;
    for (uint32_t at = 0; at < rows->n_columns; at++) {
        const eht_input *column = &rows->columns[at];
        if (column->index >= (int32_t)(column->nominal ? known.n_nominals : known.n_numbers))
            return EHT_BAD_ARGUMENT;
        if (column->index >= 0) continue;
        size_t row = 0;
        while (row < learnable &&
               !(isfinite(rows->values[row * rows->n_columns + at]) && teaches(rows, row)))
            row++;
        if (row < learnable) ++*(column->nominal ? &most->n_nominals : &most->n_numbers);
    }
    bool fits = most->n_numbers <= EHT_MAX_NUMBERS && most->n_nominals <= EHT_MAX_NOMINALS;
    return fits ? EHT_OK : EHT_TOO_MANY_FEATURES;
}

static eht_status check_labels(const eht_rows *rows, size_t learnable, schema *most) {
    enum { UNTAUGHT = -1, COUNTED = -2 };
    uint32_t highest = 0, untaught = 0;
#pragma GCC unroll 4
    for (size_t row = 0; row < learnable; row++)
        highest = MAX(highest, (uint32_t)rows->labels[row] + 1);
    bool in_range = highest <= rows->n_labels, weights_valid = true;
    for (size_t row = 0; rows->weights && row < learnable; row++) {
        double weight = rows->weights[row];
        weights_valid &= weight == 0 || (weight >= 1e-9 && weight <= 1e12);
    }
    for (uint32_t label = 0; label < rows->n_labels; label++) {
        in_range &=
            rows->classes[label] >= UNTAUGHT && rows->classes[label] < (int32_t)most->n_classes;
        untaught += rows->classes[label] == UNTAUGHT;
    }
    if (!in_range || !weights_valid) return in_range ? EHT_BAD_WEIGHT : EHT_BAD_ARGUMENT;
    if (!untaught) return EHT_OK;
    for (size_t row = 0; row < learnable && untaught; row++) {
        if (!teaches(rows, row) || rows->classes[rows->labels[row]] != UNTAUGHT) continue;
        rows->classes[rows->labels[row]] = COUNTED;
        most->n_classes++, untaught--;
    }
    for (uint32_t label = 0; label < rows->n_labels; label++)
        rows->classes[label] = MAX(rows->classes[label], UNTAUGHT);
    return most->n_classes <= EHT_MAX_CLASSES ? EHT_OK : EHT_TOO_MANY_CLASSES;
}

static bool brings_feature(const binding *bound, const double *row) {
    for (uint32_t i = 0; i < bound->n_untaught; i++)
        if (isfinite(row[bound->untaught[i]])) return true;
    return false;
}

/* Fills the block with the next steps. Returns the first that brings a class or feature, after
 * which it stops, or else the count. */
static uint32_t plan(pass *self) {
    const eht_rows rows = *self->rows;
    const size_t learnable = self->learnable;
    size_t answered = self->answered, learned = self->learned;
    step *next = self->block.steps, *end = next + self->capacity;
    bool news = false, untaught = self->bound.n_untaught;
    /* Most rows have a known label, are learned at once, and need none of the cases below. */
    bool in_step = answered == learned && !rows.delay;
    if ((in_step || answered == rows.n_rows) && !untaught && !rows.weights) {
        const double *source = rows.values + learned * rows.n_columns;
        size_t answer = in_step ? learned - rows.answered : NO_ANSWER;
        for (size_t last = MIN(learnable, learned + self->capacity); learned < last; learned++) {
            int32_t code = rows.labels[learned];
            if (code < 0 || rows.classes[code] < 0) break;
            *next++ = (step){source, answer, 1, (uint32_t)rows.classes[code]};
            source += rows.n_columns, answer += in_step;
        }
        if (in_step) answered = learned;
    }
    self->lessons = (uint32_t)(next - self->block.steps);
    while (next < end && !news) {
        bool answers = answered < rows.n_rows;
        bool learns = learned < learnable && (!answers || answered - learned > rows.delay ||
                                              (answered == learned && !rows.delay));
        if (!answers && !learns) break;
        answers &= !learns || answered == learned;
        size_t row = learns ? learned++ : answered;
        *next = (step){rows.values + row * rows.n_columns,
                       answers ? answered++ - rows.answered : NO_ANSWER, 0, 0};
        if (learns && teaches(&rows, row)) {
            int32_t label = rows.classes[rows.labels[row]];
            next->label = (uint32_t)label;
            next->weight = rows.weights ? (float)rows.weights[row] : 1;
            self->lessons++;
            news = label < 0 || (untaught && brings_feature(&self->bound, next->source));
        } else if (!answers) {
            continue;
        }
        next++;
    }
    self->answered = answered;
    self->learned = learned;
    size_t last = MAX(learned, self->answers ? answered : 0) - 1;
    self->bound.readable = (rows.n_rows - last) * rows.n_columns;
    self->block.count = (uint32_t)(next - self->block.steps);
    return self->block.count - news;
}

/* Returns whether any value has no category. */
INLINE bool encode_nominal(const categories known, uint32_t nominal, nominal_source from,
                           block out) {
    bool unknown = false;
    float *to = out.rows - 1 - nominal;
    for (const step *now = out.steps; now < out.steps + out.count; now++, to += out.stride) {
        int32_t found = categories_find(&known, nominal, nominal_value(from, now->source));
        *to = (float)found;
        if (!UNLIKELY(found == NO_CATEGORY)) continue;
        double key = nominal_key(from, now->source);
        found = categories_find(&known, nominal, key);
        unknown |= found == NO_CATEGORY && !isnan(key);
        *to = found == NO_CATEGORY ? NAN : (float)found;
    }
    return unknown;
}

static bool encode_nominals(const pass *self) {
    const encoder *from = &self->model->encoder;
    bool unknown = false;
    for (uint32_t j = 0; j < from->schema.n_nominals; j++) {
        nominal_source source = binding_nominal(&self->bound, j);
        /* The first call is the second, compiled for a column of codes. */
        unknown |= !source.keys && source.column >= 0
                       ? encode_nominal(from->categories, j, source, self->block)
                       : encode_nominal(from->categories, j, source, self->block);
    }
    return unknown;
}

/* Returns whether a step has a value that has earned a category. If not, its values that have
 * none count as seen once. */
static bool brings_category(pass *self, uint32_t index) {
    encoder *from = &self->model->encoder;
    for (int noting = 0; noting < 2; noting++) {
        for (uint32_t j = 0; j < from->schema.n_nominals; j++) {
            if (!isnan(block_row(&self->block, index)[-1 - (ptrdiff_t)j])) continue;
            double key =
                nominal_key(binding_nominal(&self->bound, j), self->block.steps[index].source);
            if (isnan(key)) continue;
            if (noting)
                categories_note_sighting(&from->categories, j, key);
            else if (model_wants_category(self->model, j, key))
                return true;
        }
    }
    return false;
}

/* Shows learned rows to the encoder, up to the first step that needs a change. *stop comes in as
 * the first step already known to need one, and goes out as that step. */
static change survey(pass *self, uint32_t *stop, bool unknown_values) {
    eht_model *model = self->model;
    encoder *from = &model->encoder;
    const step *steps = self->block.steps;
    change found = *stop < self->block.count ? NEW_SCHEMA : NO_CHANGE;
    if (!found && !unknown_values && !self->sampled && self->lessons < from->until_sample) {
        from->until_sample -= self->lessons;
        model->rows_learned += self->lessons;
        return NO_CHANGE;
    }
    uint32_t i = 0, n_learned = 0, until_sample = from->until_sample;
    for (uint32_t end = *stop; i < end; i++) {
        if (steps[i].weight == 0) continue;
        if (UNLIKELY(self->sampled)) {
            self->sampled = false;
        } else if (unknown_values && brings_category(self, i)) {
            found = NEW_SCHEMA;
            break;
        } else if (UNLIKELY(!--until_sample)) {
            self->sampled =
                encoder_sample(from, &self->bound, steps[i].source, &model->learner->tolerance);
            until_sample = from->until_sample;
            if (self->sampled) {
                found = NEW_SCALE;
                break;
            }
        }
        n_learned++;
    }
    from->until_sample = until_sample;
    model->rows_learned += n_learned;
    *stop = i;
    return found;
}

/* Ends the block with the answer to a step, and returns its row, which is planned again. */
static size_t cut_block(pass *self, uint32_t stop) {
    step *steps = self->block.steps;
    for (uint32_t i = self->block.count; --i > stop;)
        self->answered -= steps[i].answer != NO_ANSWER;
    const eht_rows *rows = self->rows;
    /* Without columns every row has the same source, and a block is one step. */
    self->learned = rows->n_columns ? (size_t)(steps[stop].source - rows->values) / rows->n_columns
                                    : self->learned - 1;
    steps[stop].weight = 0;
    self->block.count = stop + (steps[stop].answer != NO_ANSWER);
    return self->learned;
}

static uint32_t row_stride(const eht_model *model, schema known) {
    known.groups = padded_groups(known.n_numbers);
    return (groups_for(known.n_nominals) + MAX(known.groups, 1)) * LANES +
           (model->learner->row_floats ? model->learner->row_floats(&known) : 0);
}

static void shape_block(pass *self, float *buffer) {
    const schema *known = &self->model->encoder.schema;
    self->block.source_bytes = self->rows->n_columns * sizeof(double);
    self->block.stride = row_stride(self->model, *known);
    self->block.rows = buffer + groups_for(known->n_nominals) * LANES;
    /* Unused routing nodes read number 0, whether or not there is one. */
    for (uint32_t i = 0; !known->groups && i < self->capacity; i++)
        block_row(&self->block, i)[0] = 0;
}

static void run_blocks(pass *self, float *buffer, const eht_answers *answers) {
    eht_model *model = self->model;
    while ((self->answered < self->rows->n_rows || self->learned < self->learnable) &&
           !model_failed(model)) {
        shape_block(self, buffer);
        uint32_t stop = plan(self);
        uint32_t usual = active_kernel->encode(&model->encoder, &self->bound, &self->block);
        stop = MIN(stop, usual);
        change needed = survey(self, &stop, encode_nominals(self));
        size_t row = needed ? cut_block(self, stop) : 0;
        if (self->block.count) model->learner->run(model, &self->block, answers);
        if (!needed || model_failed(model)) continue;
        if (needed == NEW_SCALE)
            model_rescale(model);
        else
            model_admit(model, &self->bound, self->block.steps[stop].source,
                        &self->rows->classes[self->rows->labels[row]]);
    }
}

/* Lays the call's working memory out from `base`, and returns its size. */
static size_t lay_out(pass *self, const schema *most, char *base, float **buffer) {
    size_t groups = MAX(padded_groups(most->n_numbers), 1), used = 0;
    size_t row_bytes = row_stride(self->model, *most) * sizeof(float);
    size_t block_rows = self->model->learner->block_rows;
    size_t fitting = MAX(block_rows * BLOCK_BYTES_PER_ROW / row_bytes, block_rows / 16);
    self->capacity = (uint32_t)MIN(MIN(block_rows, fitting), 2 * self->rows->n_rows);
    if (!self->rows->n_columns) self->capacity = 1;
#define PLACE(pointer, bytes) (pointer = base ? (void *)(base + used) : NULL, used += (bytes))
    PLACE(*buffer, self->capacity * row_bytes);
    PLACE(self->block.steps, self->capacity * sizeof(step));
    PLACE(self->bound.sources, groups * LANES * sizeof(uint32_t));
    PLACE(self->bound.nudges, groups * LANES * sizeof(float));
    PLACE(self->bound.nominals, most->n_nominals * sizeof(int32_t));
    PLACE(self->bound.untaught, self->rows->n_columns * sizeof(uint32_t));
    PLACE(self->bound.consecutive, groups);
#undef PLACE
    return used;
}

typedef struct {
    const eht_answers *answers;
    void (*use_row)(eht_model *model, const float *row, void *context);
    void *context;
} purpose;

static eht_status run_rows(eht_model *model, const eht_rows *rows, const purpose *goal,
                           uint64_t *needed) {
    static const double no_values[1] = {NAN};
    if (model_failed(model)) return EHT_NO_MEMORY;
    if (rows->answered > rows->n_rows || rows->held_back > rows->n_rows) return EHT_BAD_ARGUMENT;
    eht_rows given = *rows;
    if (!given.n_columns) given.values = no_values;
    pass self = {.model = model, .rows = &given, .bound.rows = &given};
    self.learnable = given.labels && !goal->use_row ? given.n_rows - given.held_back : 0;
    self.answers = goal->answers || goal->use_row;
    self.answered = self.answers ? given.answered : given.n_rows;

    const schema *known = &model->encoder.schema;
    schema most = *known;
    eht_status status = self.learnable ? check_labels(&given, self.learnable, &most) : EHT_OK;
    if (!status) status = check_columns(&given, self.learnable, &most);
    if (status) return status;
    if (goal->answers && goal->answers->probabilities && goal->answers->stride < most.n_classes)
        return EHT_BAD_ARGUMENT;
    if (most.n_classes + most.n_numbers + most.n_nominals >
        known->n_classes + known->n_numbers + known->n_nominals) {
        *needed = model_least_bytes(&model->config, most);
        if (*needed > model->config.max_bytes) return EHT_OVER_BUDGET;
    }

    _Alignas(64) char small[STACK_SCRATCH_BYTES];
    float *buffer;
    size_t bytes = lay_out(&self, &most, NULL, &buffer);
    char *scratch = bytes <= sizeof small ? small : aligned_alloc(64, (bytes + 63) / 64 * 64);
    if (!scratch) return EHT_NO_MEMORY;
    lay_out(&self, &most, scratch, &buffer);
    encoder_bind(&model->encoder, &self.bound);
    if (goal->use_row) {
        shape_block(&self, buffer);
        plan(&self);
        active_kernel->encode(&model->encoder, &self.bound, &self.block);
        encode_nominals(&self);
        goal->use_row(model, self.block.rows, goal->context);
    } else {
        run_blocks(&self, buffer, goal->answers);
    }
    if (scratch != small) free(scratch);
    return model_failed(model) ? EHT_NO_MEMORY : EHT_OK;
}

eht_status eht_run(eht_model *model, const eht_rows *rows, const eht_answers *answers,
                   uint64_t *needed) {
    return run_rows(model, rows, &(purpose){.answers = answers}, needed);
}

eht_status model_with_row(eht_model *self, const eht_rows *rows,
                          void (*use)(eht_model *model, const float *row, void *context),
                          void *context) {
    if (rows->answered >= rows->n_rows) return EHT_BAD_ARGUMENT;
    return run_rows(self, rows, &(purpose){.use_row = use, .context = context}, NULL);
}
