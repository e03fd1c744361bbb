/* A libFuzzer target for the scanner. The first four bytes choose a layout; the rest is the file.
 * Besides the sanitizers' checks, a row must not depend on how the file is cut into calls, values
 * and text must agree on where rows lie, and every number must equal strtod's. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "scanner/number.h"
#include "scanner/scanner.h"

enum { MOST_COLUMNS = 12, MOST_ROWS = 64 };

static void check_number(const char *text, size_t length) {
    double value;
    const char *end = parse_number(text, text + length, '.', &value);
    if (!end) return;
    char *copy = strndup(text, (size_t)(end - text));
    double expected = strtod(copy, NULL);
    assert(isinf(expected) ? isnan(value) : !memcmp(&value, &expected, sizeof value));
    free(copy);
}

static void define_tokens(eht_scanner *scanner, uint32_t width) {
    for (uint32_t i = 0; i < eht_token_count(scanner); i++) {
        eht_token token = eht_token_get(scanner, i);
        uint32_t sum = 0;
        for (uint32_t j = 0; j < token.length; j++) sum += (unsigned char)token.text[j];
        eht_token_define(scanner, i, sum % (width + 1), sum);
    }
}

static void check_text(eht_scanner *scanner, const eht_layout *layout, const char *text,
                       size_t length, eht_scan_result expected) {
    const char *cells;
    size_t size, cell_marks = 0, row_marks = 0;
    eht_scan_result result =
        eht_scan_cells(scanner, layout, text, length, MOST_ROWS, &cells, &size);
    assert(result.status == expected.status && result.rows == expected.rows);
    assert(result.consumed == expected.consumed && result.lines == expected.lines);
    for (size_t i = 0; i < size; i++) cell_marks += cells[i] == 0x1F, row_marks += cells[i] == 0x1E;
    assert(row_marks == result.rows && cell_marks == row_marks * (layout->column_count - 1));
}

static void check_rows(const eht_layout *layout, const char *text, size_t length) {
    eht_scanner *scanner = eht_scanner_new();
    size_t row_bytes = layout->width * sizeof(double);
    double *values = malloc(MOST_ROWS * row_bytes), *row = malloc(row_bytes);
    int32_t labels[MOST_ROWS], label;

    eht_scan(scanner, layout, text, length, values, labels, MOST_ROWS);
    define_tokens(scanner, layout->width);
    memset(values, 0xAA, MOST_ROWS * row_bytes); /* so that a slot left unwritten differs below */
    eht_scan_result whole = eht_scan(scanner, layout, text, length, values, labels, MOST_ROWS);
    assert(whole.consumed <= length);

    size_t at = 0;
    for (uint32_t i = 0; i < whole.rows; i++) {
        memset(row, 0x55, row_bytes);
        eht_scan_result one = eht_scan(scanner, layout, text + at, length - at, row, &label, 1);
        assert(one.rows == 1 && label == labels[i]);
        assert(!memcmp(row, values + i * layout->width, row_bytes));
        at += one.consumed;
    }
    if (!layout->shapes) check_text(scanner, layout, text, length, whole);
    eht_tokens_clear(scanner);
    eht_scanner_free(scanner);
    free(values);
    free(row);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) return 0;
    static const double sparse_row[MOST_COLUMNS + 2];
    eht_column columns[MOST_COLUMNS];
    eht_layout layout = {
        .columns = columns,
        .column_count = data[0] % MOST_COLUMNS + 1,
        .separator = ",;\t "[data[1] & 3],
        .arff = data[1] >> 2 & 1,
        .ragged = (data[1] >> 4) % 3,
        .header = "a,b",
        .header_length = data[1] >> 3 & 1 ? 3 : 0,
        .sparse_row = sparse_row,
    };
    for (uint32_t i = 0; i < layout.column_count; i++) {
        uint8_t kind = (data[2] >> 2 * (i % 4) & 3) ^ EHT_COLUMN_NUMBER;
        columns[i] = (eht_column){kind, data[3] & 1 ? ',' : '.', layout.width, ""};
        if (data[3] & 16) strcpy(columns[i].unit, " V");
        layout.width += kind == EHT_COLUMN_NUMBER || kind == EHT_COLUMN_TOKEN;
    }
    layout.width += (data[3] >> 1 & 1) + !layout.width;

    static const eht_piece first[] = {{"{\"a\":", 5, 0}, {",\"b\":[", 6, 1}, {"]}", 2, -1}};
    static const eht_piece second[] = {{"{\"a\":", 5, 1}, {"}", 1, -1}};
    static const eht_piece *const shapes[] = {first, second};
    if (data[3] & 8 && layout.column_count > 1) layout.shapes = shapes, layout.shape_count = 2;

    size_t length = size - 3; /* exactly as long as it must be, so that overruns are caught */
    char *text = malloc(length);
    memcpy(text, data + 4, length - 1);
    text[length - 1] = data[3] & 4 ? '\r' : '\n';
    check_number(text, length);
    check_rows(&layout, text, length);
    free(text);
    return 0;
}
