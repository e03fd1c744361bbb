/* Turns CSV, the data section of ARFF, or JSON Lines into rows of doubles.
 *
 * The scanner knows plain numbers and nothing else. Any other cell becomes a token, one for each
 * distinct text in a column, and the caller says once what each token means. A scan that meets new
 * tokens is therefore repeated after they are defined, which is rare past the head of a file.
 *
 * A scanner belongs to one thread at a time. */
#ifndef EDGE_HT_SCANNER_H
#define EDGE_HT_SCANNER_H

#include <stddef.h>
#include <stdint.h>

typedef struct eht_scanner eht_scanner;

typedef enum {
    EHT_COLUMN_SKIP,
    EHT_COLUMN_NUMBER, /* plain numbers are parsed; other cells are tokens */
    EHT_COLUMN_TOKEN,  /* every cell is a token */
    EHT_COLUMN_LABEL   /* every cell is a token, whose value is the row's label code */
} eht_column_kind;

enum { EHT_UNIT_BYTES = 12 };

typedef struct {
    uint8_t kind;
    char decimal;
    uint32_t slot; /* its place in a row, below the layout's width; unused by SKIP and LABEL */
    char unit[EHT_UNIT_BYTES]; /* may follow a plain number; ends with a NUL */
} eht_column;

typedef enum { EHT_RAGGED_STOP, EHT_RAGGED_SKIP, EHT_RAGGED_PAD } eht_ragged;

/* The lines of a JSON log come in a few shapes: fixed text, with values in the gaps. A shape is a
 * run of pieces. Matching one takes the place of parsing; a line of no known shape is ragged. */
typedef struct {
    const char *text; /* holds no line end */
    uint32_t length;
    int32_t column; /* of the value that follows; -1 in the last piece of a shape */
} eht_piece;

typedef struct {
    const eht_column *columns;
    uint32_t column_count;
    uint32_t width; /* doubles in a row; those that no cell fills are NaN */
    char separator;
    uint8_t arff;       /* either quote, backslash escapes, % comments and sparse rows */
    eht_ragged ragged;  /* what to do with a row of too few or too many cells */
    const char *header; /* a line that is skipped wherever it recurs */
    size_t header_length;
    const double *sparse_row; /* `width` values, for the cells that a sparse row omits */
    int32_t sparse_label;
    const eht_piece *const *shapes; /* for JSON Lines, and for eht_scan alone */
    uint32_t shape_count;
} eht_layout;

typedef enum {
    EHT_SCAN_OK,
    EHT_SCAN_OPEN_QUOTE, /* the text ends inside quotes */
    EHT_SCAN_RAGGED,
    EHT_SCAN_BAD_INDEX, /* a sparse row is malformed, or names a column that does not exist */
    EHT_SCAN_NO_MEMORY
} eht_scan_status;

/* Counts cover whole rows only. After a failure, `consumed` is the start of the row at fault. */
typedef struct {
    eht_scan_status status;
    size_t consumed; /* bytes */
    uint32_t rows;
    uint32_t lines;
    uint32_t skipped; /* ragged rows */
    uint32_t cells;   /* of the row at fault, as far as it was read */
} eht_scan_result;

typedef struct {
    const char
        *text; /* unquoted and trimmed, with JSON's escapes left in; valid until the next call */
    uint32_t length;
    uint32_t column;
    uint32_t line; /* where it first stood, counted from 0 in that scan */
} eht_token;

/* NULL when memory is short. */
eht_scanner *eht_scanner_new(void);
void eht_scanner_free(eht_scanner *scanner);

/* Reads up to `max_rows` rows into `values` (max_rows x width) and `labels` (-1 for none).
 * `text` must end with a line end, and be shorter than 2 GiB. */
eht_scan_result eht_scan(eht_scanner *scanner, const eht_layout *layout, const char *text,
                         size_t length, double *values, int32_t *labels, uint32_t max_rows);

/* The same rows as text: unquoted cells, with 0x1F between them and 0x1E after each row. A cell
 * that a short or sparse row omits is empty. `*cells` is valid until the next call. */
eht_scan_result eht_scan_cells(eht_scanner *scanner, const eht_layout *layout, const char *text,
                               size_t length, uint32_t max_rows, const char **cells,
                               size_t *cells_length);

/* Tokens are numbered from 0 in the order met. Until it is defined, a token is a missing value. */
uint32_t eht_token_count(const eht_scanner *scanner);
size_t eht_token_bytes(const eht_scanner *scanner);
eht_token eht_token_get(const eht_scanner *scanner, uint32_t index);
/* The token puts `value` in `slot`, which may differ from its column's. A label has no slot. */
void eht_token_define(eht_scanner *scanner, uint32_t index, uint32_t slot, double value);
void eht_tokens_clear(eht_scanner *scanner);

#endif
