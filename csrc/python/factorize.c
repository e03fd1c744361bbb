/* Numbers the distinct items of an array. numpy.unique sorts, which takes longer than learning. */
#include <Python.h>

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_of(const char *item, size_t size) {
    uint64_t hash = 0, word;
    for (; size >= sizeof word; size -= sizeof word, item += sizeof word) {
        memcpy(&word, item, sizeof word);
        hash = (hash << 7 | hash >> 57) + word;
    }
    while (size--) hash = hash << 8 ^ hash >> 56 ^ (uint8_t)item[size];
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
}

/* Returns the number of distinct items, or -1 without memory. */
static inline __attribute__((always_inline)) int32_t
number_items(const char *items, size_t count, size_t size, int32_t *codes, int32_t *firsts) {
    int32_t n_distinct = 0, *table = NULL; /* codes plus 1, by open addressing */
    size_t mask = 0;
    for (size_t i = 0, at; i < count; i++) {
        if ((size_t)n_distinct * 4 >= mask) {
            free(table);
            mask = mask ? mask * 4 + 3 : 1023;
            if (!(table = calloc(mask + 1, sizeof *table))) return -1;
            for (int32_t code = 0; code < n_distinct; table[at & mask] = ++code)
                for (at = hash_of(items + firsts[code] * size, size) >> 32; table[at & mask];) at++;
        }
        const char *item = items + i * size;
        at = hash_of(item, size) >> 32;
        while (table[at & mask] && memcmp(item, items + firsts[table[at & mask] - 1] * size, size))
            at++;
        if (!table[at & mask]) {
            firsts[n_distinct] = (int32_t)i;
            table[at & mask] = ++n_distinct;
        }
        codes[i] = table[at & mask] - 1;
    }
    free(table);
    return n_distinct;
}

/* factorize(items, count, item size, codes, firsts), arrays by address. Items are equal if their
 * bytes are. Writes each item's code and each code's first position; returns how many codes. */
PyObject *factorize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long items, codes, firsts;
    int count, size;
    if (!PyArg_ParseTuple(arguments, "KiiKK", &items, &count, &size, &codes, &firsts)) return NULL;
#define NUMBER(bytes)                                                                              \
    number_items((char *)(uintptr_t)items, (size_t)count, bytes, (int32_t *)(uintptr_t)codes,      \
                 (int32_t *)(uintptr_t)firsts)
    int32_t n_distinct = size == 8 ? NUMBER(8) : size == 4 ? NUMBER(4) : NUMBER((size_t)size);
    return n_distinct < 0 ? PyErr_NoMemory() : PyLong_FromLong(n_distinct);
}
