/* Runs every model on every stream and kernel through the public header.
 *
 * Prints `model NAME DIGEST` for each model and `digest KERNEL DIGEST` for each kernel. A digest
 * covers every answer and every saved byte, and must be the same on all kernels and machines. */
#include <inttypes.h>

#include "examples.h"

enum { N_ROWS = 1200, DELAY = 9 };

typedef struct {
    int32_t classes[N_ROWS];
    float probabilities[N_ROWS][N_LABELS], unfamiliar[N_ROWS];
} results;

static uint64_t digest(uint64_t hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3u + 1;
    return hash;
}

static uint64_t digest_model(uint64_t hash, eht_model *model) {
    size_t length;
    uint8_t *bytes = saved(model, &length);
    hash = digest(hash, bytes, length);
    free(bytes);
    uint64_t held = summary_of(model).bytes;
    return digest(hash, &held, sizeof held);
}

static void reload(session *self) {
    size_t length;
    uint8_t *bytes = saved(self->model, &length);
    uint64_t before = digest_model(0, self->model);
    eht_free(self->model);
    CHECK(eht_load(&self->config, bytes, length - 1, &self->model) == EHT_DAMAGED);
    CHECK(eht_load(&self->config, bytes, length / 2, &self->model) == EHT_DAMAGED);
    CHECK(eht_load(&self->config, bytes, length, &self->model) == EHT_OK);
    CHECK(digest_model(0, self->model) == before);
    free(bytes);
}

/* Tests then trains in calls of ever other sizes, going through a saved copy now and then. */
static void run_in_pieces(session *self, const stream *source, size_t delay, results *out) {
    static const size_t SIZES[] = {1, 1, 7, 2, 64, 1, 33, 190};
    for (size_t first = 0, call = 0, end; first < N_ROWS; first = end, call++) {
        end = first + SIZES[call % COUNT(SIZES)];
        if (end > N_ROWS) end = N_ROWS;
        size_t waiting = first < delay ? first : delay;
        eht_rows rows = slice(self, source, first - waiting, end);
        rows.delay = delay, rows.answered = waiting;
        rows.held_back = end == N_ROWS ? 0 : end < delay ? end : delay;
        eht_answers answers = {out->classes + first, out->probabilities[first], N_LABELS,
                               out->unfamiliar + first};
        CHECK(eht_run(self->model, &rows, &answers, &(uint64_t){0}) == EHT_OK);
        CHECK(summary_of(self->model).bytes <= self->config.max_bytes);
        if (call % 14 == 0) reload(self);
    }
}

static void check_answers(const session *self, const stream *source, const results *out) {
    size_t right = 0, scored = 0;
    CHECK(out->classes[0] == -1);
    for (size_t i = 3 * DELAY; i < N_ROWS; i++) {
        CHECK(out->classes[i] >= 0 && out->classes[i] < N_LABELS);
        float total = 0;
        for (int k = 0; k < N_LABELS; k++) {
            float probability = out->probabilities[i][k];
            CHECK(probability >= 0 && probability <= out->probabilities[i][out->classes[i]]);
            total += probability;
        }
        CHECK(total > 0.999f && total < 1.001f);
        CHECK(out->unfamiliar[i] >= 0 && out->unfamiliar[i] <= 1);
        if (i < N_ROWS / 6 || i >= N_ROWS / 3 || source->labels[i] < 0) continue;
        scored++;
        right += out->classes[i] == self->classes[source->labels[i]];
    }
    CHECK(right > scored / 2); /* the commonest class has at most 40 % */
}

/* Predicting, looking inside and refused calls. */
static void check_what_changes_nothing(session *self, const stream *source) {
    uint64_t before = digest_model(0, self->model), needed;
    int32_t classes[2];
    float probabilities[2];
    eht_rows good = slice(self, source, 0, 2), rows = good;
    CHECK(look_inside(self->model, &rows) > 1);
    rows.labels = NULL;
    CHECK(eht_run(self->model, &rows, &(eht_answers){.classes = classes}, &needed) == EHT_OK);
    rows = good, rows.weights = (double[]){1, NAN};
    CHECK(eht_run(self->model, &rows, NULL, &needed) == EHT_BAD_WEIGHT);
    rows = good, rows.labels = (int32_t[]){0, N_LABELS};
    CHECK(eht_run(self->model, &rows, NULL, &needed) == EHT_BAD_ARGUMENT);
    rows = good, rows.columns = NULL, rows.n_columns--;
    CHECK(eht_run(self->model, &rows, NULL, &needed) == EHT_BAD_ARGUMENT);
    eht_answers cramped = {classes, probabilities, 1, NULL};
    CHECK(eht_run(self->model, &good, &cramped, &needed) == EHT_BAD_ARGUMENT);
    CHECK(digest_model(0, self->model) == before);
}

/* A little over the least that the stream needs, found as a caller would find it. */
static uint64_t tight_budget(eht_config config, const stream *source) {
    eht_model *model;
    uint64_t needed;
    config.max_bytes = 1;
    CHECK(eht_create(&config, &model, &needed) == EHT_OVER_BUDGET);
    config.max_bytes = needed;
    session smallest = start(config, source);
    eht_rows rows = slice(&smallest, source, 0, N_ROWS);
    CHECK(eht_run(smallest.model, &rows, NULL, &needed) == EHT_OVER_BUDGET);
    CHECK(needed > config.max_bytes && !summary_of(smallest.model).rows_learned);
    eht_free(smallest.model);
    return 3 * needed;
}

static uint64_t check_stream(uint64_t hash, eht_config config, stream_kind kind) {
    stream source = make_stream(kind, N_ROWS);
    size_t delay = kind == MIXED ? DELAY : 0;
    if (kind == DRIFTING) config.max_bytes = tight_budget(config, &source);
    results *out = allocate(2, sizeof *out);

    session whole = start(config, &source), pieces = start(config, &source);
    eht_rows rows = slice(&whole, &source, 0, N_ROWS);
    rows.delay = delay;
    eht_answers answers = {out->classes, out->probabilities[0], N_LABELS, out->unfamiliar};
    CHECK(eht_run(whole.model, &rows, &answers, &(uint64_t){0}) == EHT_OK);
    check_answers(&whole, &source, out);
    check_what_changes_nothing(&whole, &source);

    run_in_pieces(&pieces, &source, delay, out + 1);
    CHECK(!memcmp(out, out + 1, sizeof *out));
    CHECK(digest_model(0, whole.model) == digest_model(0, pieces.model));

    hash = digest_model(digest(hash, out, sizeof *out), whole.model);
    eht_free(whole.model), eht_free(pieces.model);
    free(out), free_stream(&source);
    return hash;
}

int main(void) {
    uint64_t digests[COUNT(MODELS)];
    CHECK(eht_simd_use("no such kernel") == EHT_BAD_ARGUMENT);
    const char *kernel;
    for (uint32_t index = 0; (kernel = eht_simd_available(index)); index++) {
        CHECK(eht_simd_use(kernel) == EHT_OK && !strcmp(eht_simd(), kernel));
        for (size_t at = 0; at < COUNT(MODELS); at++) {
            uint64_t hash = 0;
            for (stream_kind kind = 0; kind < N_STREAMS; kind++) {
                snprintf(context, sizeof context, "%s, %s, %s stream", kernel, MODELS[at].name,
                         STREAM_NAMES[kind]);
                hash = check_stream(hash, MODELS[at].config, kind);
            }
            if (!index) printf("model %s %016" PRIx64 "\n", MODELS[at].name, digests[at] = hash);
            snprintf(context, sizeof context, "%s, %s", kernel, MODELS[at].name);
            CHECK(hash == digests[at]);
        }
        printf("digest %s %016" PRIx64 "\n", kernel, digest(0, digests, sizeof digests));
    }
    return 0;
}
