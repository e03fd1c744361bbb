#include "scanner.h"

#include "number.h"
#include "tokens.h"

enum { CELL_MARK = 0x1F, ROW_MARK = 0x1E };
enum { BLANK = 1, STOP = 2, QUOTE = 4 }; /* classes of characters; STOP ends an unquoted cell */

struct eht_scanner {
    token_table tokens;
    buffer unquoted; /* the current cell, if it had quotes */
    buffer cells;    /* what eht_scan_cells returns */
    buffer runs;     /* a byte per column: whether it starts four numbers in adjacent slots */
};

/* The state of one call. Its text ends with a line end, which bounds every unquoted loop. */
typedef struct {
    eht_scanner *scanner;
    const eht_layout *layout;
    const char *end;
    uint32_t filled; /* slots that a whole row writes */
    uint32_t line, skipped;
    eht_scan_status status;
    uint32_t cells; /* read so far in this row, less any empty ones past the last column */
    double *row;    /* NULL when cells are wanted as text */
    int32_t label;
    uint32_t shape; /* the last that matched */
    uint8_t classes[256];
} scan;

/* A cell is followed in memory by a character that no number holds. */
typedef struct {
    const char *text;
    uint32_t length;
} cell;

static inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static inline bool is(const scan *s, char c, int class) {
    return s->classes[(unsigned char)c] & class;
}

static inline const char *skip_blanks(const scan *s, const char *p) {
    while (is(s, *p, BLANK)) p++;
    return p;
}

static const char *skip_line(const char *p) {
    while (!is_line_end(*p)) p++;
    return p;
}

static const char *fail(scan *s, eht_scan_status status) {
    s->status = status;
    return NULL;
}

/* Copies a quoted cell without its quotes. Text after the closing quote joins it, as in Python. */
static const char *read_quoted(scan *s, const char *p, cell *out) {
    buffer *b = &s->scanner->unquoted;
    b->length = 0;
    if (!buffer_reserve(b, (size_t)(s->end - p))) return fail(s, EHT_SCAN_NO_MEMORY);
    bool arff = s->layout->arff;
    char quote = *p++, *to = b->data;
    for (;;) {
        char c = *p++;
        if (c == quote) {
            if (*p != quote) break;
            p++;
        } else if (is_line_end(c)) {
            if (p == s->end) return fail(s, EHT_SCAN_OPEN_QUOTE);
            s->line += c == '\n' || *p != '\n';
        } else if (c == '\\' && arff && !is_line_end(*p)) {
            c = *p++;
            c = c == 'n' ? '\n' : c == 'r' ? '\r' : c == 't' ? '\t' : c;
        }
        *to++ = c;
    }
    while (!is(s, *p, STOP)) *to++ = *p++;
    while (to > b->data && is(s, to[-1], BLANK)) to--;
    *to = '\n';
    out->text = skip_blanks(s, b->data);
    out->length = (uint32_t)(to - out->text);
    return p;
}

/* Reads one cell, and returns the character that ended it. */
static inline const char *read_cell(scan *s, const char *p, cell *out) {
    p = skip_blanks(s, p);
    if (is(s, *p, QUOTE)) return read_quoted(s, p, out);
    out->text = p;
    while (!is(s, *p, STOP)) p++;
    const char *last = p;
    while (last > out->text && is(s, last[-1], BLANK)) last--;
    out->length = (uint32_t)(last - out->text);
    return p;
}

static bool echo_cell(scan *s, uint32_t index, cell c) {
    buffer *b = &s->scanner->cells;
    uint32_t marks = index + 1 - (s->cells ? s->cells : 1);
    if (!buffer_reserve(b, (size_t)marks + c.length)) return false;
    char *to = b->data + b->length;
    while (marks--) *to++ = CELL_MARK;
    for (uint32_t i = 0; i < c.length; i++)
        *to++ = c.text[i] == CELL_MARK || c.text[i] == ROW_MARK ? ' ' : c.text[i];
    b->length = (size_t)(to - b->data);
    return true;
}

static inline bool is_unit(const eht_column *column, const char *from, const char *to) {
    size_t length = strlen(column->unit);
    return (size_t)(to - from) == length && !memcmp(from, column->unit, length);
}

/* False when memory is short. */
static inline bool store_cell(scan *s, uint32_t index, cell c) {
    if (!s->row) return echo_cell(s, index, c);
    const eht_column *column = &s->layout->columns[index];
    if (column->kind == EHT_COLUMN_SKIP) return true;
    const char *last = c.text + c.length;
    if (column->kind == EHT_COLUMN_NUMBER && *last != column->decimal) {
        const char *end = parse_number(c.text, last + 1, column->decimal, &s->row[column->slot]);
        if (end == last || (end && is_unit(column, end, last))) return true;
    }
    const token *t = tokens_find(&s->scanner->tokens, index, c.text, c.length, s->line);
    if (!t) return false;
    if (column->kind == EHT_COLUMN_LABEL) {
        s->label = t->value >= 0 && t->value <= INT32_MAX ? (int32_t)t->value : -1;
    } else {
        s->row[column->slot] = NAN;
        if (t->slot < s->layout->width) s->row[t->slot] = t->value;
    }
    return true;
}

/* The hot loop: reads cells for as long as they are bare numbers followed by a separator. */
static inline const char *read_numbers(scan *s, const char *p) {
    static const double digit_values[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    const eht_column *columns = s->layout->columns;
    const char *runs = s->scanner->runs.data, *end = s->end, separator = s->layout->separator;
    const uint64_t four_zeros =
        ((uint64_t)(unsigned char)separator << 8 | '0') * 0x0001000100010001;
    uint32_t index = s->cells, count = s->layout->column_count;
    double *row = s->row;
    while (index < count && columns[index].kind == EHT_COLUMN_NUMBER) {
        double *to = &row[columns[index].slot];
        if (runs[index] && end - p >= 8) { /* flags and one-hot codes: "0,1,0,0," */
            uint64_t lanes = load_eight(p) ^ four_zeros;
            if (!((lanes | (lanes + 0x0006000600060006)) & 0xFFF0FFF0FFF0FFF0)) {
                to[0] = digit_values[lanes & 15];
                to[1] = digit_values[lanes >> 16 & 15];
                to[2] = digit_values[lanes >> 32 & 15];
                to[3] = digit_values[lanes >> 48];
                index += 4;
                p += 8;
                continue;
            }
        }
        if (columns[index].decimal == separator) break;
        const char *next = parse_number(p, end, columns[index].decimal, to);
        if (!next || *next != separator) break;
        index++;
        p = next + 1;
    }
    s->cells = index;
    return p;
}

static inline const char *read_dense(scan *s, const char *p) {
    uint32_t count = s->layout->column_count;
    for (uint32_t index = 0;; index++, p++) {
        if (s->row && index < count) {
            p = read_numbers(s, p);
            index = s->cells;
        }
        cell c;
        if (!(p = read_cell(s, p, &c))) return NULL;
        if (index < count && !store_cell(s, index, c)) return fail(s, EHT_SCAN_NO_MEMORY);
        if (index < count || c.length) s->cells = index + 1;
        if (*p != s->layout->separator) return p;
    }
}

/* {index value, index value}, with the indexes rising. */
static const char *read_sparse(scan *s, const char *p) {
    const eht_layout *layout = s->layout;
    if (s->row) memcpy(s->row, layout->sparse_row, layout->width * sizeof *s->row);
    s->label = layout->sparse_label;
    s->classes['}'] = STOP;
    for (p = skip_blanks(s, p + 1); *p != '}'; p = skip_blanks(s, p + (*p == ','))) {
        uint32_t index = 0;
        const char *digits = p;
        for (; is_digit(*p) && index < layout->column_count; p++)
            index = index * 10 + (uint32_t)(*p - '0');
        if (p == digits || !is(s, *p, BLANK) || index >= layout->column_count || index < s->cells)
            return fail(s, EHT_SCAN_BAD_INDEX);
        cell c;
        if (!(p = read_cell(s, p, &c))) return NULL;
        if (!store_cell(s, index, c)) return fail(s, EHT_SCAN_NO_MEMORY);
        s->cells = index + 1;
    }
    s->classes['}'] = 0;
    p = skip_blanks(s, p + 1);
    return is_line_end(*p) || *p == '%' ? p : fail(s, EHT_SCAN_BAD_INDEX);
}

static void clear_row(scan *s) {
    for (uint32_t i = 0; i < s->layout->width; i++) s->row[i] = NAN;
    s->label = -1;
}

/* The last character of the escape after a backslash; NULL if it is wrong, or half of a pair. */
static const char *skip_escape(const char *p) {
    if (*p != 'u') return *p && strchr("\"\\/bfnrt", *p) ? p : NULL;
    for (int i = 1; i <= 4; i++)
        if (!is_digit(p[i]) && (unsigned char)((p[i] | 0x20) - 'a') > 5) return NULL;
    return (p[1] | 0x20) == 'd' && p[2] >= '8' ? NULL : p + 4;
}

/* A number, true, false, null, or a string. NULL for anything else. */
static inline const char *read_json_value(scan *s, const char *p, uint32_t index) {
    const eht_column *column = &s->layout->columns[index];
    const char *first = p, *last;
    if (*p == '"') {
        for (first = ++p; *p != '"'; p++)
            if ((unsigned char)*p < ' ' || (*p == '\\' && !(p = skip_escape(p + 1)))) return NULL;
        last = p++;
    } else if (*p >= 'a') {
        size_t room = (size_t)(s->end - p);
        if (room > 4 && (!memcmp(p, "true", 4) || !memcmp(p, "null", 4)))
            last = p += 4;
        else if (room > 5 && !memcmp(p, "false", 5))
            last = p += 5;
        else
            return NULL;
    } else {
        double number;
        if (!(last = p = parse_number(p, s->end, '.', &number))) return NULL;
        if (column->kind == EHT_COLUMN_NUMBER) return s->row[column->slot] = number, p;
        for (const char *q = first; q < last; q++)
            if (*q > '9') return NULL; /* as a label, 1e3 is not "1e3" */
    }
    cell c = {first, (uint32_t)(last - first)};
    return store_cell(s, index, c) ? p : fail(s, EHT_SCAN_NO_MEMORY);
}

static inline const char *match_shape(scan *s, const char *p, const eht_piece *piece) {
    for (;; piece++) {
        if ((size_t)(s->end - p) <= piece->length || memcmp(p, piece->text, piece->length))
            return NULL;
        p += piece->length;
        if (piece->column < 0) return is_line_end(*(p = skip_blanks(s, p))) ? p : NULL;
        if (!(p = read_json_value(s, p, (uint32_t)piece->column))) return NULL;
    }
}

static const char *read_shaped(scan *s, const char *p) {
    const eht_layout *layout = s->layout;
    for (uint32_t tried = 0; tried < layout->shape_count && !s->status; tried++) {
        clear_row(s);
        const char *end = match_shape(s, p, layout->shapes[s->shape]);
        if (end) return end;
        s->shape = (s->shape + 1) % layout->shape_count;
    }
    return s->status ? NULL : fail(s, EHT_SCAN_RAGGED);
}

/* Whether the line is empty but for separators, a comment, or the header again. */
static inline bool holds_no_row(const scan *s, const char *p) {
    const eht_layout *layout = s->layout;
    size_t length = layout->header_length;
    if (length && *p == *layout->header && (size_t)(s->end - p) > length &&
        is_line_end(p[length]) && !memcmp(p, layout->header, length))
        return true;
    if (layout->arff ? *p == '%' : *p == '#' && p[1] == ' ') return true;
    while (is(s, *p, BLANK) || *p == layout->separator || (*p == '"' && p[1] == '"'))
        p += *p == '"' ? 2 : 1;
    return is_line_end(*p);
}

/* Makes the cells that a short row lacks missing. */
static void pad_row(scan *s) {
    for (uint32_t i = s->cells; s->row && i < s->layout->column_count; i++) {
        const eht_column *column = &s->layout->columns[i];
        if (column->kind == EHT_COLUMN_NUMBER || column->kind == EHT_COLUMN_TOKEN)
            s->row[column->slot] = NAN;
    }
}

static bool end_echoed_row(scan *s) {
    buffer *b = &s->scanner->cells;
    if (!echo_cell(s, s->layout->column_count - 1, (cell){"", 0})) return false;
    b->data[b->length++] = ROW_MARK; /* buffer_reserve always leaves one byte over */
    return true;
}

/* Finds the runs of numbers, and counts the slots that a whole row fills. */
static bool survey_columns(scan *s) {
    const eht_layout *layout = s->layout;
    if (!buffer_reserve(&s->scanner->runs, layout->column_count)) return false;
    uint32_t run = 0;
    for (uint32_t i = layout->column_count; i--;) {
        const eht_column *column = &layout->columns[i];
        bool number = column->kind == EHT_COLUMN_NUMBER;
        run = !number ? 0 : run && column[1].slot == column->slot + 1 ? run + 1 : 1;
        s->scanner->runs.data[i] = run >= 4;
        s->filled += number || column->kind == EHT_COLUMN_TOKEN;
    }
    return true;
}

static void classify_characters(scan *s) {
    s->classes[' '] = s->classes['\t'] = s->classes[0] = BLANK; /* power cuts leave NULs */
    s->classes['"'] = QUOTE;
    if (s->layout->arff) s->classes['\''] = QUOTE, s->classes['%'] = STOP;
    s->classes['\n'] = s->classes['\r'] = s->classes[(unsigned char)s->layout->separator] = STOP;
    if (s->layout->separator == ' ') s->classes[' '] |= BLANK; /* aligned columns */
}

/* Reads the row at `p`, and returns a place on its last line. `*kept` is false for a ragged row
 * that is to be passed over. */
static inline const char *read_row(scan *s, const char *p, bool *kept) {
    const eht_layout *layout = s->layout;
    *kept = true;
    s->cells = 0;
    s->label = -1;
    if (layout->shapes) return read_shaped(s, p);
    if (layout->arff && *p == '{') return read_sparse(s, p);
    if (s->row && s->filled < layout->width) clear_row(s);
    const char *end = read_dense(s, p);
    if (!end || s->cells == layout->column_count) return end;
    if (*p == '#' || layout->ragged == EHT_RAGGED_SKIP) {
        *kept = false;
        s->skipped += *p != '#';
    } else if (layout->ragged == EHT_RAGGED_STOP || s->cells > layout->column_count) {
        return fail(s, EHT_SCAN_RAGGED);
    } else {
        pad_row(s);
    }
    return end;
}

static eht_scan_result scan_rows(eht_scanner *scanner, const eht_layout *layout, const char *text,
                                 size_t length, double *values, int32_t *labels,
                                 uint32_t max_rows) {
    eht_scan_result result = {0};
    scan s = {.scanner = scanner, .layout = layout, .end = text + length};
    classify_characters(&s);
    if (!survey_columns(&s)) s.status = EHT_SCAN_NO_MEMORY;
    if (length && !is_line_end(s.end[-1])) s.status = EHT_SCAN_OPEN_QUOTE;

    for (const char *p = text; !s.status && p < s.end && result.rows < max_rows;) {
        p = skip_blanks(&s, p);
        if (!holds_no_row(&s, p)) {
            size_t echoed = scanner->cells.length;
            bool kept;
            s.row = values ? values + (size_t)result.rows * layout->width : NULL;
            p = read_row(&s, p, &kept);
            if (p && kept && !values && !end_echoed_row(&s)) p = fail(&s, EHT_SCAN_NO_MEMORY);
            if (!p || !kept) scanner->cells.length = echoed;
            if (!p) break;
            if (kept && labels) labels[result.rows] = s.label;
            result.rows += kept;
        }
        p = skip_line(p);
        p += 1 + (*p == '\r' && p + 1 < s.end && p[1] == '\n');
        result.lines = ++s.line;
        result.consumed = (size_t)(p - text);
    }
    result.status = s.status;
    result.cells = s.cells;
    result.skipped = s.skipped;
    return result;
}

eht_scan_result eht_scan(eht_scanner *scanner, const eht_layout *layout, const char *text,
                         size_t length, double *values, int32_t *labels, uint32_t max_rows) {
    return scan_rows(scanner, layout, text, length, values, labels, max_rows);
}

eht_scan_result eht_scan_cells(eht_scanner *scanner, const eht_layout *layout, const char *text,
                               size_t length, uint32_t max_rows, const char **cells,
                               size_t *cells_length) {
    scanner->cells.length = 0;
    eht_scan_result result = scan_rows(scanner, layout, text, length, NULL, NULL, max_rows);
    *cells = scanner->cells.data ? scanner->cells.data : "";
    *cells_length = scanner->cells.length;
    return result;
}

eht_scanner *eht_scanner_new(void) {
    eht_scanner *scanner = calloc(1, sizeof *scanner);
    if (scanner && tokens_grow(&scanner->tokens)) return scanner;
    eht_scanner_free(scanner);
    return NULL;
}

void eht_scanner_free(eht_scanner *scanner) {
    if (!scanner) return;
    free(scanner->tokens.text.data);
    free(scanner->tokens.all);
    free(scanner->tokens.buckets);
    free(scanner->unquoted.data);
    free(scanner->cells.data);
    free(scanner->runs.data);
    free(scanner);
}

uint32_t eht_token_count(const eht_scanner *scanner) { return scanner->tokens.count; }

size_t eht_token_bytes(const eht_scanner *scanner) { return scanner->tokens.text.length; }

eht_token eht_token_get(const eht_scanner *scanner, uint32_t index) {
    const token *t = &scanner->tokens.all[index];
    return (eht_token){scanner->tokens.text.data + t->offset, t->length, t->column, t->line};
}

void eht_token_define(eht_scanner *scanner, uint32_t index, uint32_t slot, double value) {
    scanner->tokens.all[index].slot = slot;
    scanner->tokens.all[index].value = value;
}

void eht_tokens_clear(eht_scanner *scanner) {
    token_table *t = &scanner->tokens;
    t->count = 0;
    t->text.length = 0;
    memset(t->buckets, 0, t->bucket_count * sizeof *t->buckets);
}
