/* Runs test-then-train on rows from standard input, for count_instructions.py.
 *
 *   count_driver MODEL KERNEL ROWS COLUMNS NOMINALS CLASSES RUN
 *
 * MODEL indexes CONFIGS, which the compiler's command line defines. The first NOMINALS columns are
 * categories. The input is the doubles, then the labels. With RUN 0 no row is run, which gives
 * the count to subtract. */
#include "edge_ht.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const eht_config configs[] = {CONFIGS};

int main(int argc, char **argv) {
    if (argc != 8 || eht_simd_use(argv[2]) != EHT_OK) return 1;
    size_t n_rows = atoi(argv[3]);
    uint32_t n_columns = atoi(argv[4]), n_nominals = atoi(argv[5]), n_classes = atoi(argv[6]);

    double *values = calloc(n_rows * n_columns, sizeof *values);
    int32_t *labels = calloc(n_rows, sizeof *labels), classes[EHT_MAX_CLASSES];
    eht_input *columns = calloc(n_columns, sizeof *columns);
    eht_answers answers = {.classes = calloc(n_rows, sizeof(int32_t))};
    if (fread(values, n_columns * sizeof *values, n_rows, stdin) != n_rows) return 1;
    if (fread(labels, sizeof *labels, n_rows, stdin) != n_rows) return 1;
    memset(classes, -1, sizeof classes);
    for (uint32_t j = 0; j < n_columns; j++)
        columns[j] = (eht_input){.index = -1, .nominal = j < n_nominals};

    eht_rows rows = {
        .values = values,
        .n_rows = atoi(argv[7]) ? n_rows : 0,
        .n_columns = n_columns,
        .columns = columns,
        .labels = labels,
        .classes = classes,
        .n_labels = n_classes,
    };
    eht_model *model;
    uint64_t needed;
    if (eht_create(&configs[atoi(argv[1])], &model, &needed) != EHT_OK) return 1;
    return eht_run(model, &rows, &answers, &needed);
}
