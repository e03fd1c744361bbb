/* edge_ht._rows: the two loops over Python objects that cffi would leave to the interpreter.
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

/* What a call returns; the Python side has the same numbers. */
enum { NOTHING, LABEL, PROBABILITIES, ANSWER };
enum { ABSENT = INT32_MIN };

/* Dicts from one source repeat the same key objects in the same order. */
typedef struct {
    PyObject *key;
    int32_t place; /* a number's index, or -1 minus a nominal's */
} remembered_key;

typedef struct {
    PyObject base;
    eht_model *core;
    PyObject *numbers, *nominals, *coded, *classes, *labels; /* see models/names.py */
    remembered_key *keys;
    double *row;
    uint32_t n_numbers, n_columns, n_categories;
    int busy;
} row_path;

static void detach(row_path *self) {
    self->core = NULL;
    for (uint32_t i = 0; self->keys && i < self->n_columns; i++) Py_XDECREF(self->keys[i].key);
    PyMem_Free(self->keys);
    PyMem_Free(self->row);
    self->keys = NULL, self->row = NULL;
    Py_CLEAR(self->numbers);
    Py_CLEAR(self->nominals);
    Py_CLEAR(self->coded);
    Py_CLEAR(self->classes);
    Py_CLEAR(self->labels);
}

static void dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    detach((row_path *)self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyObject *attach(row_path *self, PyObject *arguments) {
    unsigned long long address;
    PyObject *numbers, *nominals, *coded, *classes, *labels;
    if (!PyArg_ParseTuple(arguments, "KO!O!O!O!O!", &address, &PyDict_Type, &numbers, &PyDict_Type,
                          &nominals, &PyDict_Type, &coded, &PyDict_Type, &classes, &PyList_Type,
                          &labels))
        return NULL;
    detach(self);
    eht_summary summary;
    summarize((eht_model *)(uintptr_t)address, &summary);
    self->n_numbers = summary.n_numbers;
    self->n_columns = summary.n_numbers + summary.n_nominals;
    self->n_categories = summary.n_categories;
    self->keys = PyMem_Calloc(self->n_columns, sizeof *self->keys);
    self->row = PyMem_Calloc(self->n_columns, sizeof *self->row);
    if (!self->keys || !self->row) return PyErr_NoMemory();
    self->numbers = Py_NewRef(numbers);
    self->nominals = Py_NewRef(nominals);
    self->coded = Py_NewRef(coded);
    self->classes = Py_NewRef(classes);
    self->labels = Py_NewRef(labels);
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

/* False if the row needs Python. Runs no Python code, so no other thread can step in. */
static bool read_row(row_path *self, PyObject *x, bool learning) {
    for (uint32_t i = 0; i < self->n_columns; i++) self->row[i] = NAN;
    PyObject *key, *item;
    Py_ssize_t cursor = 0;
    for (uint32_t position = 0; PyDict_Next(x, &cursor, &key, &item); position++) {
        double value = NAN;
        bool word = false;
        if (PyFloat_CheckExact(item) || PyLong_Check(item) ||
            (!(word = PyUnicode_Check(item)) && PyFloat_Check(item))) {
            value = PyFloat_CheckExact(item) || !PyLong_Check(item) ? PyFloat_AsDouble(item)
                                                                    : PyLong_AsDouble(item);
            if (value == -1 && PyErr_Occurred()) return false;
        } else if (word) {
            Py_ssize_t length;
            const char *text = PyUnicode_AsUTF8AndSize(item, &length);
            if (!text) return false;
            value = word_key(text, (size_t)length);
        } else if (item != Py_None) {
            return false;
        }
        remembered_key *last = !word && position < self->n_columns ? &self->keys[position] : NULL;
        int32_t place;
        if (last && last->key == key) {
            place = last->place;
        } else {
            if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) return false;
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

static PyObject *by_label(PyObject *labels, const float *probabilities, Py_ssize_t count) {
    PyObject *result = PyDict_New();
    for (Py_ssize_t i = 0; result && i < count; i++) {
        PyObject *value = PyFloat_FromDouble(probabilities[i]);
        if (!value || PyDict_SetItem(result, PyList_GetItem(labels, i), value)) Py_CLEAR(result);
        Py_XDECREF(value);
    }
    return result;
}

/* `y` is NULL to predict only, and `w` for a weight of 1. */
static PyObject *one(row_path *self, PyObject *x, PyObject *y, PyObject *w, int wanted) {
    int32_t known = 0, first_label = 0, predicted = -1;
    double weight = !w ? 1 : PyFloat_Check(w) || PyLong_Check(w) ? PyFloat_AsDouble(w) : -1;
    /* Hashing a label can run Python code, so it comes before the test of `busy`. */
    PyObject *classes = Py_XNewRef(self->classes);
    if (y && classes) known = index_in(classes, y);
    bool usual = classes && classes == self->classes && self->core && !self->busy &&
                 known != ABSENT && weight >= 0 && PyDict_CheckExact(x) && read_row(self, x, y);
    Py_XDECREF(classes);
    float probabilities[EHT_MAX_CLASSES], unfamiliar = -1;
    Py_ssize_t n_classes = usual && wanted >= PROBABILITIES ? PyList_Size(self->labels) : 0;
    if (usual) {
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
        uint64_t needed;
        usual = run(self->core, &rows, wanted ? &answers : NULL, &needed) == EHT_OK;
    }
    if (!usual) {
        PyErr_Clear();
        return PyObject_CallMethod((PyObject *)self, "_one", "OOOOi", x, y ? y : Py_None,
                                   w ? w : Py_True, y ? Py_True : Py_False, wanted);
    }
    if (y && self->n_columns > self->n_numbers) {
        eht_summary summary;
        summarize(self->core, &summary);
        if (summary.n_categories != self->n_categories) {
            PyObject *label =
                Py_NewRef(predicted < 0 ? Py_None : PyList_GetItem(self->labels, predicted));
            self->n_categories = summary.n_categories;
            PyObject *done = PyObject_CallMethod((PyObject *)self, "_name_categories", "(O)", x);
            if (!done) Py_CLEAR(label);
            Py_XDECREF(done);
            return label;
        }
    }
    PyObject *label = predicted < 0 ? Py_None : PyList_GetItem(self->labels, predicted);
    if (wanted < PROBABILITIES) return Py_XNewRef(label);
    PyObject *labels = Py_NewRef(self->labels),
             *result = by_label(labels, probabilities, n_classes);
    if (result && wanted == ANSWER)
        result =
            Py_BuildValue("ONN", label, result,
                          unfamiliar < 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble(unfamiliar));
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
    return one(self, values[0], values[1], values[2], wanted);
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
    unsigned long long addresses[3];
    if (!PyArg_ParseTuple(arguments, "KKK", &addresses[0], &addresses[1], &addresses[2]))
        return NULL;
    run = (__typeof__(run))(uintptr_t)addresses[0];
    word_key = (__typeof__(word_key))(uintptr_t)addresses[1];
    summarize = (__typeof__(summarize))(uintptr_t)addresses[2];
    return Py_NewRef(Py_None);
}

PyObject *factorize(PyObject *module, PyObject *arguments);

static PyMethodDef functions[] = {
    {"connect", connect_core, METH_VARARGS, NULL},
    {"factorize", factorize, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__rows(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "edge_ht._rows", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition), *type = module ? PyType_FromSpec(&spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "RowPath", type)) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
