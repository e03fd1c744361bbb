/* libFuzzer target: whatever eht_load() accepts must be safe to run, inspect and save again.
 *
 * An input is one byte that picks the model, one that picks the budget, and then a saved model.
 * With EDGE_HT_SEEDS set to a directory, the program writes sound inputs there and exits. */
#include "examples.h"

enum { HEADER = 2, N_ROWS = 70, MOST_FEATURES = 500 };

static eht_config config_for(const uint8_t header[HEADER]) {
    eht_config config = MODELS[header[0] % COUNT(MODELS)].config;
    config.max_bytes >>= header[1] % 8;
    return config;
}

static bool is_enough(eht_config config, const stream *source) {
    eht_model *model;
    if (eht_create(&config, &model, &(uint64_t){0})) return false;
    eht_free(model);
    session self = start(config, source);
    eht_rows rows = slice(&self, source, 0, source->n_rows);
    eht_status status = eht_run(self.model, &rows, NULL, &(uint64_t){0});
    eht_free(self.model);
    return status == EHT_OK;
}

static void write_seed(const char *directory, uint8_t model, stream_kind kind, size_t n_rows) {
    stream source = make_stream(kind, n_rows);
    /* Nearly the least budget that will do, so that pruning is fuzzed too. */
    uint8_t header[HEADER] = {model, 7};
    while (!is_enough(config_for(header), &source)) CHECK(header[1]--);
    header[1] -= header[1] > 0;
    session self = start(config_for(header), &source);
    eht_rows rows = slice(&self, &source, 0, n_rows);
    CHECK(eht_run(self.model, &rows, NULL, &(uint64_t){0}) == EHT_OK);
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-%zu", directory, MODELS[model].name, STREAM_NAMES[kind],
             n_rows);
    size_t length;
    uint8_t *bytes = saved(self.model, &length);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(header, HEADER, 1, file) && fwrite(bytes, length, 1, file));
    CHECK(!fclose(file));
    free(bytes), eht_free(self.model), free_stream(&source);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *directory = getenv("EDGE_HT_SEEDS");
    if (!directory) return 0;
    static const size_t SIZES[] = {0, 3, 100, 600};
    for (uint8_t model = 0; model < COUNT(MODELS); model++)
        for (stream_kind kind = 0; kind < N_STREAMS; kind++)
            for (size_t i = 0; i < COUNT(SIZES); i++) write_seed(directory, model, kind, SIZES[i]);
    exit(0);
}

/* Teaches rows with the model's own features and classes, and with one more of each. */
static void exercise(eht_model *model, const eht_config *config, uint64_t state) {
    eht_summary known = summary_of(model);
    uint32_t n_columns = known.n_numbers + known.n_nominals + 2, n_labels = known.n_classes + 1;
    if (n_columns > MOST_FEATURES) return;
    eht_input columns[MOST_FEATURES] = {{.index = -1}, {.index = -1, .nominal = 1}};
    for (uint32_t j = 0; j < n_columns - 2; j++) {
        bool nominal = j >= known.n_numbers;
        columns[j + 2] = (eht_input){(int32_t)(j - nominal * known.n_numbers), nominal, NULL, 0};
    }
    int32_t classes[EHT_MAX_CLASSES + 1], labels[N_ROWS], predicted[N_ROWS];
    for (uint32_t k = 0; k < n_labels; k++) classes[k] = k < known.n_classes ? (int32_t)k : -1;
    double *values = allocate(N_ROWS * n_columns, sizeof *values);
    for (uint32_t i = 0; i < N_ROWS; i++) {
        bool late = i > N_ROWS - 5;
        labels[i] = late ? (int32_t)known.n_classes : (int32_t)(uniform(&state) * known.n_classes);
        for (uint32_t j = 0; j < n_columns; j++) {
            double value = uniform(&state);
            uint32_t owner;
            if (columns[j].nominal)
                value = eht_category(model, (uint32_t)(value * known.n_categories), &owner);
            else if (j > 9)
                value = value < 0.5;
            values[i * n_columns + j] = late ? (i + j) % 3 ? 1e5 * j : NAN : j < 2 ? NAN : value;
        }
    }
    float *probabilities = allocate(N_ROWS * n_labels, sizeof(float)), unfamiliar[N_ROWS];
    eht_answers answers = {predicted, probabilities, n_labels, unfamiliar};
    eht_rows rows = {
        .values = values, .n_rows = N_ROWS, .n_columns = n_columns, .columns = columns};
    look_inside(model, &rows);
    CHECK(eht_run(model, &rows, &answers, &(uint64_t){0}) == EHT_OK);
    for (uint32_t i = 0; i < N_ROWS; i++)
        CHECK(predicted[i] >= -1 && predicted[i] < (int32_t)known.n_classes);
    rows.labels = labels, rows.classes = classes, rows.n_labels = n_labels;
    eht_status status = eht_run(model, &rows, &answers, &(uint64_t){0});
    CHECK(status == EHT_OK || status == EHT_OVER_BUDGET || status == EHT_TOO_MANY_CLASSES);
    CHECK(summary_of(model).bytes <= config->max_bytes);
    look_inside(model, &rows);
    free(values), free(probabilities);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < HEADER) return 0;
    eht_config config = config_for(data);
    eht_model *model;
    eht_status status = eht_load(&config, data + HEADER, size - HEADER, &model);
    CHECK(status == EHT_OK || status == EHT_DAMAGED);
    if (status) return 0;
    CHECK(summary_of(model).bytes <= config.max_bytes);
    size_t length;
    uint8_t *bytes = saved(model, &length);
    CHECK(length == size - HEADER && !memcmp(bytes, data + HEADER, length));
    free(bytes);
    exercise(model, &config, size);
    free(saved(model, &length));
    eht_free(model);
    return 0;
}
