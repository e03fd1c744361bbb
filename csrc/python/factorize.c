/* Passes over a column for which NumPy takes longer than the learning does.
 *
 * The two factorize functions number its distinct items in the order first met, where numpy.unique
 * would sort. They return (int32 codes as a bytearray, the distinct items). */
#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { SMALL = 256 };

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
number_items(const char *items, size_t count, size_t size, int32_t *codes, char *distinct) {
    int32_t n_distinct = 0, *table = NULL; /* codes plus 1, by open addressing */
    int32_t of_small[SMALL] = {0};         /* the same for the usual labels, with no hashing */
    size_t mask = 0;
    for (size_t i = 0, at; i < count; i++) {
        uint64_t word = SMALL;
        for (; size == 4 || size == 8; i++) {
            word = 0;
            memcpy(&word, items + i * size, size);
            if (word >= SMALL || !of_small[word] || i + 1 == count) break;
            codes[i] = of_small[word] - 1;
        }
        if ((size_t)n_distinct * 4 >= mask) {
            free(table);
            mask = mask ? mask * 4 + 3 : 255;
            if (!(table = calloc(mask + 1, sizeof *table))) return -1;
            for (int32_t code = 0; code < n_distinct; table[at & mask] = ++code)
                for (at = hash_of(distinct + code * size, size) >> 32; table[at & mask];) at++;
        }
        const char *item = items + i * size;
        at = hash_of(item, size) >> 32;
        while (table[at & mask] && memcmp(item, distinct + (table[at & mask] - 1) * size, size))
            at++;
        if (!table[at & mask]) {
            memcpy(distinct + n_distinct * size, item, size);
            table[at & mask] = ++n_distinct;
        }
        codes[i] = table[at & mask] - 1;
        if (word < SMALL) of_small[word] = table[at & mask];
    }
    free(table);
    return n_distinct;
}

static PyObject *new_codes(Py_ssize_t count) {
    if (count > INT32_MAX / 4) return PyErr_NoMemory();
    return PyByteArray_FromStringAndSize(NULL, count * 4);
}

/* factorize_bytes(address, count, item size): items are equal if their bytes are. */
PyObject *factorize_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address;
    Py_ssize_t count, size;
    if (!PyArg_ParseTuple(arguments, "Knn", &address, &count, &size)) return NULL;
    PyObject *codes = new_codes(count), *result = NULL;
    if (!codes) return NULL;
    char *distinct = malloc(count * size + 1); /* only the pages used become resident */
#define NUMBER(bytes)                                                                              \
    number_items((char *)(uintptr_t)address, count, bytes, (int32_t *)PyByteArray_AsString(codes), \
                 distinct)
    int32_t found = !distinct ? -1 : size == 8 ? NUMBER(8) : size == 4 ? NUMBER(4) : NUMBER(size);
    result = found < 0
                 ? PyErr_NoMemory()
                 : Py_BuildValue("ON", codes, PyBytes_FromStringAndSize(distinct, found * size));
    free(distinct);
    Py_DECREF(codes);
    return result;
}

/* Returns an object's code, or -1 with an error. One that cannot be hashed gets a new code. */
static Py_ssize_t code_of(PyObject *item, PyObject *known, PyObject *distinct) {
    if (PyFloat_CheckExact(item) && isnan(PyFloat_AsDouble(item))) item = Py_None;
    PyObject *code = PyDict_GetItem(known, item);
    if (code) return PyLong_AsSsize_t(code);
    Py_ssize_t next = PyList_Size(distinct);
    if (PyList_Append(distinct, item) || !(code = PyLong_FromSsize_t(next))) return -1;
    if (PyDict_SetItem(known, item, code)) PyErr_Clear();
    Py_DECREF(code);
    return next;
}

/* factorize_objects(tuple): items are equal as a dict's keys are, and NaN becomes None. */
PyObject *factorize_objects(PyObject *Py_UNUSED(module), PyObject *items) {
    Py_ssize_t count = PyTuple_Size(items), code = 0;
    if (count < 0) return NULL;
    PyObject *codes = new_codes(count), *known = PyDict_New(), *distinct = PyList_New(0);
    int32_t *written = codes && known && distinct ? (int32_t *)PyByteArray_AsString(codes) : NULL;
    for (Py_ssize_t i = 0; written && code >= 0 && i < count; i++)
        written[i] = (int32_t)(code = code_of(PyTuple_GetItem(items, i), known, distinct));
    PyObject *result = written && code >= 0 ? PyTuple_Pack(2, codes, distinct) : NULL;
    Py_XDECREF(codes);
    Py_XDECREF(known);
    Py_XDECREF(distinct);
    return result;
}

/* pack_numbers(address, count): a bytearray of doubles for an array of objects, with NaN for None.
 * None unless each object is a float, an int or None. */
PyObject *pack_numbers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "Kn", &address, &count)) return NULL;
    if (count > PY_SSIZE_T_MAX / 8) return PyErr_NoMemory();
    PyObject **items = (PyObject **)(uintptr_t)address;
    PyObject *packed = PyByteArray_FromStringAndSize(NULL, count * 8);
    if (!packed) return NULL;
    double *values = (double *)PyByteArray_AsString(packed);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = items[i];
        if (!item || item == Py_None) {
            values[i] = NAN;
        } else if (PyFloat_CheckExact(item)) {
            values[i] = PyFloat_AsDouble(item);
        } else if (!PyLong_Check(item) ||
                   ((values[i] = PyLong_AsDouble(item)) == -1 && PyErr_Occurred())) {
            PyErr_Clear();
            Py_DECREF(packed);
            return Py_NewRef(Py_None);
        }
    }
    return packed;
}
