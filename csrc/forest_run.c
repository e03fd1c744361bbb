/* Takes a block of rows through a forest, slice by slice, and counts the votes. */
#include "forest.h"

#include "kernel.h"

enum {
    SLICE_ROWS = 1024,
    MOST_VOTES = 1 << 15, /* floats in one desk; more classes make slices shorter */
    OWN_FLOATS = 1 << 12,
    LEAST_SHARED_VISITS = 3000, /* rows times trees; fewer take less time than waking threads */
};

/* The caller frees the desks, which are one allocation. */
static desk *make_desks(const eht_model *model, uint32_t count, uint32_t slice_rows) {
    const schema *known = &model->encoder.schema;
    uint32_t picked = forest_subset_size(&model->config.forest, known);
    uint32_t own_stride = (groups_for(MIN(picked, known->n_nominals)) +
                           MAX(groups_for(MIN(picked, known->n_numbers)), 1)) *
                          LANES;
    desk plan = {.votes_stride = (groups_for(slice_rows) + 1) * LANES,
                 .own_stride = own_stride,
                 .own_rows = CLAMP(OWN_FLOATS / own_stride, 1, MIN(REVIEW_ROWS, slice_rows))};
    size_t n_votes = known->n_classes * plan.votes_stride,
           n_scores = known->n_classes * REVIEW_ROWS;
    size_t each = (n_votes + n_scores + plan.own_rows * own_stride + 15) / 16 * 64;
    size_t header = (count * sizeof(desk) + 63) / 64 * 64;
    desk *desks = aligned_alloc(64, header + count * each);
    for (uint32_t i = 0; desks && i < count; i++) {
        plan.votes = (float *)((char *)desks + header + i * each);
        plan.scores = plan.votes + n_votes;
        plan.own = plan.scores + n_scores + groups_for(MIN(picked, known->n_nominals)) * LANES;
        desks[i] = plan;
    }
    return desks;
}

static void run_share(void *context, uint32_t slot, uint32_t worker) {
    eht_model *model = context;
    const forest *self = model->state;
    uint32_t n_trees = model->config.forest.n_trees, n_threads = self->n_threads;
    active_kernel->run_members(model, n_trees * worker / n_threads,
                               n_trees * (worker + 1) / n_threads, &self->ring[slot].rows,
                               &self->ring[slot].desks[worker]);
}

/* Votes are multiples of one small step, so their sum is exact in any order. */
static void count_votes(eht_model *model, const block *rows, const desk *desks, uint32_t n_desks,
                        const eht_answers *answers) {
    forest *self = model->state;
    uint32_t n_classes = model->encoder.schema.n_classes;
    for (uint32_t i = 0; i < rows->count; i++) {
        const step *now = &rows->steps[i];
        if (now->answer != NO_ANSWER) {
            float votes[EHT_MAX_CLASSES], total = 0;
            uint32_t best = 0;
            for (uint32_t k = 0; k < n_classes; k++) {
                votes[k] = 0;
                for (uint32_t j = 0; j < n_desks; j++)
                    votes[k] += desks[j].votes[k * desks->votes_stride + i];
                total += votes[k];
                best = votes[k] > votes[best] ? k : best;
            }
            if (total == 0) total = votes[best = self->latest] = 1;
            answers->classes[now->answer] = n_classes ? (int32_t)best : -1;
            for (uint32_t k = 0; answers->probabilities && k < n_classes; k++)
                answers->probabilities[now->answer * answers->stride + k] = votes[k] / total;
        }
        if (now->weight > 0) self->latest = now->label;
    }
}

static block slice_of(const block *rows, uint32_t first, uint32_t most) {
    return (block){rows->steps + first,
                   block_row(rows, first),
                   MIN(most, rows->count - first),
                   rows->stride,
                   rows->gaps,
                   0};
}

/* Threads start with the first block that is worth them, and again in a forked process. If the
 * system refuses them, the caller's thread does the work. */
static bool wants_team(eht_model *model, const block *rows) {
    forest *self = model->state;
    if (self->n_threads < 2 || rows->count < 2 ||
        rows->count * model->config.forest.n_trees < LEAST_SHARED_VISITS)
        return false;
    if (!workers_alive(self->team)) {
        workers_stop(self->team);
        self->team = workers_start(self->n_threads, self->cores, self->n_cores, run_share, model);
    }
    return self->team;
}

void forest_run(eht_model *model, const block *rows, const eht_answers *answers) {
    forest *self = model->state;
    uint32_t most = MOST_VOTES / MAX(model->encoder.schema.n_classes, 1);
    uint32_t slice_rows = MIN(MIN(SLICE_ROWS, most), rows->count);
    uint32_t n_slices = (rows->count + slice_rows - 1) / slice_rows;
    bool shared = wants_team(model, rows);
    uint32_t n_desks = shared ? MIN(n_slices, RING_SLOTS) * self->n_threads : 1;
    desk *desks = make_desks(model, n_desks, slice_rows);
    model->memory.failed |= !desks;
    for (uint32_t sent = 0, counted = 0; desks && counted < n_slices;) {
        if (!shared) {
            block slice = slice_of(rows, counted++ * slice_rows, slice_rows);
            active_kernel->run_members(model, 0, model->config.forest.n_trees, &slice, desks);
            count_votes(model, &slice, desks, 1, answers);
        } else if (sent < MIN(n_slices, counted + RING_SLOTS)) {
            uint32_t slot = workers_next_slot(self->team);
            self->ring[slot].desks = desks + sent % RING_SLOTS * self->n_threads;
            self->ring[slot].rows = slice_of(rows, sent++ * slice_rows, slice_rows);
            workers_publish(self->team);
        } else {
            uint32_t slot = workers_collect(self->team);
            count_votes(model, &self->ring[slot].rows, self->ring[slot].desks, self->n_threads,
                        answers);
            counted++;
        }
    }
    free(desks);
}

eht_status eht_use_threads(eht_model *model, uint32_t n_threads, const uint16_t *cores,
                           uint32_t n_cores) {
    if (model->learner != &forest_learner || !n_threads ||
        MAX(n_threads, n_cores) > EHT_MAX_THREADS)
        return EHT_BAD_ARGUMENT;
    forest *self = model->state;
    n_threads = MIN(n_threads, model->config.forest.n_trees);
    bool same = n_threads == self->n_threads && n_cores == self->n_cores;
    for (uint32_t i = 0; i < n_cores; i++) {
        same &= self->cores[i] == cores[i];
        self->cores[i] = cores[i];
    }
    if (same) return EHT_OK;
    workers_stop(self->team);
    self->team = NULL, self->n_threads = n_threads, self->n_cores = n_cores;
    return EHT_OK;
}
