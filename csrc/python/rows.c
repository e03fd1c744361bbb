/* edge_ht._rows: the loops over Python objects that cffi would leave to the interpreter.
 *
 * RowPath is the base class of every model. It reads a dict straight into a row for the core, and
 * hands anything unusual (a new name or label, a rare type, an error, a model that another thread
 * is using) to the Python method _one(). It holds the GIL throughout, so it needs no lock.
 *
 * The core lives in the cffi module; connect() is given the addresses of its functions. */
#include <Python.h>
#include <structmember.h>

#include <math.h>
#include <stdbool.h>

#include "edge_ht.h"

static __typeof__(eht_run) *run;
static __typeof__(eht_word_key) *word_key;
static __typeof__(eht_summarize) *summarize;
static __typeof__(eht_category) *category_key;

/* NumPy's scalar types, added by Python as it meets them. Reading one runs no Python code. */
static PyObject *scalar_types;
/* Those of dates and times, which count as missing. */
static PyObject *date_types;

/* What a call returns; the Python side has the same numbers. */
enum { NOTHING, LABEL, PROBABILITIES, ANSWER };
enum { ABSENT = INT32_MIN, SHOWN_WORD_LENGTH = 80 };

/* Dicts from one source repeat the same key objects in the same order. */
typedef struct {
    PyObject *key;
    int32_t place; /* a number's index, or -1 minus a nominal's */
} remembered_key;

typedef struct {
    PyObject base;
    eht_model *core;
    PyObject *numbers, *nominals, *coded, *classes, *labels, *words; /* see models/names.py */
    remembered_key *keys;
    double *row;
    uint32_t n_numbers, n_columns; /* that `keys` and `row` were made for */
    int busy;
} row_path;

static void forget_columns(row_path *self) {
    for (uint32_t i = 0; i < self->n_columns; i++) Py_XDECREF(self->keys[i].key);
    PyMem_Free(self->keys);
    PyMem_Free(self->row);
    self->keys = NULL, self->row = NULL;
    self->n_numbers = self->n_columns = 0;
}

/* Makes room for the features that the model now has. False without memory. */
static bool fit_columns(row_path *self) {
    Py_ssize_t n_numbers = PyDict_Size(self->numbers);
    Py_ssize_t n_columns = n_numbers + PyDict_Size(self->nominals);
    if ((size_t)n_columns == self->n_columns) return true;
    forget_columns(self);
    self->keys = PyMem_Calloc(n_columns, sizeof *self->keys);
    self->row = PyMem_Calloc(n_columns, sizeof *self->row);
    if (!self->keys || !self->row) return false;
    self->n_numbers = (uint32_t)n_numbers, self->n_columns = (uint32_t)n_columns;
    return true;
}

static void detach(row_path *self) {
    self->core = NULL;
    forget_columns(self);
    Py_CLEAR(self->numbers);
    Py_CLEAR(self->nominals);
    Py_CLEAR(self->coded);
    Py_CLEAR(self->classes);
    Py_CLEAR(self->labels);
    Py_CLEAR(self->words);
}

static void dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    detach((row_path *)self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyObject *attach(row_path *self, PyObject *arguments) {
    unsigned long long address;
    PyObject *numbers, *nominals, *coded, *classes, *labels, *words;
    if (!PyArg_ParseTuple(arguments, "KO!O!O!O!O!O!", &address, &PyDict_Type, &numbers,
                          &PyDict_Type, &nominals, &PyDict_Type, &coded, &PyDict_Type, &classes,
                          &PyList_Type, &labels, &PyList_Type, &words))
        return NULL;
    detach(self);
    self->numbers = Py_NewRef(numbers);
    self->nominals = Py_NewRef(nominals);
    self->coded = Py_NewRef(coded);
    self->classes = Py_NewRef(classes);
    self->labels = Py_NewRef(labels);
    self->words = Py_NewRef(words);
    self->core = (eht_model *)(uintptr_t)address;
    return Py_NewRef(Py_None);
}

static int32_t index_in(PyObject *indexes, PyObject *key) {
    PyObject *index = PyDict_GetItem(indexes, key);
    return index ? (int32_t)PyLong_AsLong(index) : ABSENT;
}

static int32_t place_in(PyObject *nominals, PyObject *key) {
    int32_t index = index_in(nominals, key);
    return index == ABSENT ? ABSENT : -1 - index;
}

static bool is_scalar(PyObject *item) {
    return PySet_Contains(scalar_types, (PyObject *)Py_TYPE(item)) > 0;
}

/* Sets *value to a number, NaN or a word's key. False if the item needs Python. */
static inline __attribute__((always_inline)) bool read_value(PyObject *item, double *value,
                                                             bool *word) {
    *word = false;
    if (PyFloat_CheckExact(item)) {
        *value = PyFloat_AsDouble(item);
    } else if (item == Py_None) {
        *value = NAN;
    } else if (PyLong_Check(item)) {
        *value = PyLong_AsDouble(item);
    } else if ((*word = PyUnicode_Check(item))) {
        Py_ssize_t length;
        const char *text = PyUnicode_AsUTF8AndSize(item, &length);
        *value = text ? word_key(text, (size_t)length) : -1;
    } else if (is_scalar(item) || PyFloat_Check(item)) {
        *value = PyFloat_AsDouble(item);
    } else if (PySet_Contains(date_types, (PyObject *)Py_TYPE(item)) > 0) {
        *value = NAN;
    } else {
        return false;
    }
    return *value != -1 || !PyErr_Occurred();
}

/* False if the row needs Python. Runs no Python code, so no other thread can step in. */
static bool read_row(row_path *self, PyObject *x, bool learning) {
    if (!fit_columns(self)) return false;
    for (uint32_t i = 0; i < self->n_columns; i++) self->row[i] = NAN;
    PyObject *key, *item;
    Py_ssize_t cursor = 0, size = PyDict_Size(x);
    for (uint32_t position = 0; size-- && PyDict_Next(x, &cursor, &key, &item); position++) {
        double value;
        bool word;
        if (!read_value(item, &value, &word)) return false;
        remembered_key *last = !word && position < self->n_columns ? &self->keys[position] : NULL;
        int32_t place;
        if (last && last->key == key) {
            place = last->place;
        } else if (last && last->key && PyUnicode_CheckExact(key) &&
                   PyUnicode_CheckExact(last->key) && !PyUnicode_Compare(key, last->key)) {
            place = last->place; /* a parser makes its keys anew for each row */
        } else {
            if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key) && !is_scalar(key))
                return false;
            place = word ? place_in(self->nominals, key) : index_in(self->numbers, key);
            if (place == ABSENT && !word) place = place_in(self->coded, key);
            if (place == ABSENT && learning && isfinite(value)) return false;
            if (place == ABSENT) continue;
            if (last) {
                Py_XDECREF(last->key);
                *last = (remembered_key){Py_NewRef(key), place};
            }
        }
        self->row[place >= 0 ? (uint32_t)place : self->n_numbers + (uint32_t)(-1 - place)] = value;
    }
    return true;
}

/* Returns a category's word if the row has it, else None. */
static PyObject *word_in(PyObject *x, double wanted) {
    PyObject *item;
    for (Py_ssize_t cursor = 0; PyDict_Next(x, &cursor, NULL, &item);) {
        double key;
        bool word;
        if (read_value(item, &key, &word) && word && key == wanted)
            return PyUnicode_Substring(item, 0, SHOWN_WORD_LENGTH);
    }
    return Py_NewRef(Py_None);
}

/* Names the categories that a row has just brought, before another thread can see them. */
static bool name_categories(row_path *self, PyObject *x) {
    eht_summary summary;
    summarize(self->core, &summary);
    for (uint32_t i = (uint32_t)PyList_Size(self->words); i < summary.n_categories; i++) {
        PyObject *word = word_in(x, category_key(self->core, i, &(uint32_t){0}));
        bool failed = !word || PyList_Append(self->words, word);
        Py_XDECREF(word);
        if (failed) return false;
    }
    return true;
}

/* The probabilities sum to 1 in doubles, as River expects. */
static PyObject *by_label(PyObject *labels, const float *probabilities, Py_ssize_t count) {
    double total = 0;
    for (Py_ssize_t i = 0; i < count; i++) total += probabilities[i];
    PyObject *result = PyDict_New();
    for (Py_ssize_t i = 0; result && i < count; i++) {
        PyObject *value = PyFloat_FromDouble(total ? probabilities[i] / total : 0);
        if (!value || PyDict_SetItem(result, PyList_GetItem(labels, i), value)) Py_CLEAR(result);
        Py_XDECREF(value);
    }
    return result;
}

static PyObject *in_python(row_path *self, PyObject *x, PyObject *y, PyObject *w, int wanted) {
    PyErr_Clear();
    if (!y) return PyObject_CallMethod((PyObject *)self, "_one", "iO", wanted, x);
    return PyObject_CallMethod((PyObject *)self, "_one", "iO(OO)", wanted, x, y, w ? w : Py_True);
}

/* `y` is NULL to predict only, and `w` for a weight of 1. */
static PyObject *one(row_path *self, PyObject *x, PyObject *y, PyObject *w, int wanted) {
    int32_t known = 0, first_label = 0, predicted = -1;
    double weight = 1;
    bool word = false;
    if (wanted && y == Py_None) y = NULL;
    if (w && (!read_value(w, &weight, &word) || word)) return in_python(self, x, y, w, wanted);
    /* Hashing a label can run Python code, so it comes before the test of `busy`. */
    PyObject *classes = Py_XNewRef(self->classes);
    if (y && classes) known = index_in(classes, y);
    bool usual = classes == self->classes && self->core && !self->busy && known != ABSENT &&
                 PyDict_CheckExact(x) && read_row(self, x, y);
    Py_XDECREF(classes);
    if (!usual) return in_python(self, x, y, w, wanted);

    float probabilities[EHT_MAX_CLASSES], unfamiliar = -1;
    Py_ssize_t n_classes = wanted >= PROBABILITIES ? PyList_Size(self->labels) : 0;
    for (Py_ssize_t i = 0; i < n_classes; i++) probabilities[i] = 0;
    eht_rows rows = {.values = self->row,
                     .n_rows = 1,
                     .n_columns = self->n_columns,
                     .labels = y ? &first_label : NULL,
                     .classes = &known,
                     .n_labels = 1,
                     .weights = w ? &weight : NULL};
    eht_answers answers = {&predicted, n_classes ? probabilities : NULL, (uint32_t)n_classes,
                           wanted == ANSWER ? &unfamiliar : NULL};
    if (run(self->core, &rows, wanted ? &answers : NULL, &(uint64_t){0}) != EHT_OK)
        return in_python(self, x, y, w, wanted);
    if (y && self->n_columns > self->n_numbers && !name_categories(self, x)) return NULL;

    PyObject *label = predicted < 0 ? Py_None : PyList_GetItem(self->labels, predicted);
    if (wanted < PROBABILITIES) return Py_XNewRef(label);
    PyObject *labels = Py_NewRef(self->labels),
             *result = by_label(labels, probabilities, n_classes);
    if (result && wanted == ANSWER) {
        PyObject *odds = result,
                 *score = unfamiliar < 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble(unfamiliar);
        result = score ? PyTuple_Pack(3, label, odds, score) : NULL;
        Py_DECREF(odds);
        Py_XDECREF(score);
    }
    Py_DECREF(labels);
    return result;
}

/* Sorts arguments into x, y and w, of which a method takes the first `most`. */
static PyObject *call(row_path *self, PyObject *const *given, Py_ssize_t n_positional,
                      PyObject *keywords, Py_ssize_t most, int wanted) {
    static const char *const NAMES[] = {"x", "y", "w"};
    PyObject *values[3] = {NULL};
    bool valid = n_positional <= most;
    for (Py_ssize_t i = 0; valid && i < n_positional; i++) values[i] = given[i];
    for (Py_ssize_t i = 0; valid && keywords && i < PyTuple_Size(keywords); i++) {
        Py_ssize_t at = 0;
        while (at < most &&
               PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, i), NAMES[at]))
            at++;
        if (at == most || values[at])
            return PyErr_Format(PyExc_TypeError, "unexpected argument %R",
                                PyTuple_GetItem(keywords, i));
        values[at] = given[n_positional + i];
    }
    if (!valid || !values[0] || (most > 1 && !values[1]))
        return PyErr_Format(PyExc_TypeError, "expected the arguments %s",
                            most > 1 ? "x, y and optionally w" : "x alone");
    PyObject *x = values[0];
    if (PyDict_CheckExact(x) || !PyObject_HasAttrString(x, "items"))
        return one(self, x, values[1], values[2], wanted);
    /* A pandas row gives its items far faster than it looks up its keys. */
    PyObject *items = PyObject_CallMethod(x, "items", NULL);
    PyObject *copy =
        items ? PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, items, NULL) : NULL;
    PyObject *result = copy ? one(self, copy, values[1], values[2], wanted) : NULL;
    Py_XDECREF(items);
    Py_XDECREF(copy);
    return result;
}

#define METHOD(name, most, wanted)                                                                 \
    static PyObject *name(row_path *self, PyObject *const *given, Py_ssize_t n, PyObject *names) { \
        return call(self, given, n, names, most, wanted);                                          \
    }
METHOD(learn_one, 3, NOTHING)
METHOD(test_then_train_one, 3, LABEL)
METHOD(predict_one, 1, LABEL)
METHOD(predict_proba_one, 1, PROBABILITIES)
METHOD(answer_one, 1, ANSWER)

#define ENTRY(name, signature, summary)                                                            \
    {                                                                                              \
#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL | METH_KEYWORDS,                   \
            #name "($self, /, " signature ")\n--\n\n" summary                                      \
    }

static PyMethodDef methods[] = {
    ENTRY(learn_one, "x, y, w=1.0", "Learn that the row x has the label y, with weight w."),
    ENTRY(test_then_train_one, "x, y, w=1.0",
          "Predict a row's label, then learn y unless it is None."),
    ENTRY(predict_one, "x", "Return the likeliest label, or None before the first label."),
    ENTRY(predict_proba_one, "x", "Return {label: probability} for every label taught."),
    ENTRY(answer_one, "x", "Return the label, the probabilities and the unfamiliar score."),
    {"_attach", (PyCFunction)attach, METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {{"_busy", T_INT, offsetof(row_path, busy), 0, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}};
static PyType_Spec spec = {"edge_ht._rows.RowPath", sizeof(row_path), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

static PyObject *connect_core(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long addresses[4];
    if (!PyArg_ParseTuple(arguments, "KKKK", &addresses[0], &addresses[1], &addresses[2],
                          &addresses[3]))
        return NULL;
    run = (__typeof__(run))(uintptr_t)addresses[0];
    word_key = (__typeof__(word_key))(uintptr_t)addresses[1];
    summarize = (__typeof__(summarize))(uintptr_t)addresses[2];
    category_key = (__typeof__(category_key))(uintptr_t)addresses[3];
    return Py_NewRef(Py_None);
}

PyObject *factorize_bytes(PyObject *module, PyObject *arguments);
PyObject *factorize_objects(PyObject *module, PyObject *items);
PyObject *pack_numbers(PyObject *module, PyObject *arguments);

static PyMethodDef functions[] = {
    {"connect", connect_core, METH_VARARGS, NULL},
    {"factorize_bytes", factorize_bytes, METH_VARARGS, NULL},
    {"factorize_objects", factorize_objects, METH_O, NULL},
    {"pack_numbers", pack_numbers, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__rows(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "edge_ht._rows", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition), *type = module ? PyType_FromSpec(&spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "RowPath", type) ||
        PyModule_AddObjectRef(module, "scalar_types", scalar_types = PySet_New(NULL)) ||
        PyModule_AddObjectRef(module, "date_types", date_types = PySet_New(NULL)) ||
        PyModule_AddIntMacro(module, SHOWN_WORD_LENGTH))
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
