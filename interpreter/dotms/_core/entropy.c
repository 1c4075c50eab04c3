/* The inner loops of the FSE and Huffman decoders. _read/compression/ describes them, and has the same in Python.
 * Every index is checked here, so that no table or stream can lead outside a buffer. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are loaded as little-endian");

enum {
    WIDEST_READ = 24, /* Bits of one FSE transition. */
    PREFIX_BITS = 10, /* Huffman codes this short take one look-up. */
    END_MARK = -1,    /* A leaf of the Huffman tree is its key plus LEAF_BIAS. */
    LEAF_BIAS = -129,
};

/* The eight bytes from `offset`, with zeros past the end. */
static inline uint64_t load_word(const Py_buffer *buffer, uint64_t offset) {
    const uint8_t *bytes = buffer->buf;
    uint64_t word = 0, size = buffer->len;
    if (offset + 8 <= size) {
        memcpy(&word, bytes + offset, 8);
        return word;
    }
    for (uint64_t i = offset; i < size; i++) word |= (uint64_t)bytes[i] << 8 * (i - offset);
    return word;
}

static inline uint32_t load_entry(const Py_buffer *table, uint64_t index) {
    uint32_t entry;
    memcpy(&entry, (const uint8_t *)table->buf + 4 * index, 4);
    return entry;
}

static int64_t decode_fse(const Py_buffer *stream, uint64_t position, const Py_buffer *transitions,
                          const Py_buffer *values, const Py_buffer *out) {
    const uint64_t states = transitions->len / 4, last = 8 * (uint64_t)stream->len;
    const uint64_t item = states ? values->len / states : 0;
    if (item != 1 && item != 2 && item != 4) return -1;
    uint32_t base = 0, bits = 63 - __builtin_clzll(states);
    for (uint64_t index = out->len / item; index-- > 0;) {
        if (bits > WIDEST_READ || position > last || bits > last - position) return -1;
        uint64_t state = base + ((load_word(stream, position / 8) >> position % 8) & ((1u << bits) - 1));
        if (state >= states) return -1;
        position += bits;
        uint8_t *element = (uint8_t *)out->buf + index * item;
        const uint8_t *value = (const uint8_t *)values->buf + state * item;
        if (item == 4) memcpy(element, value, 4); /* Constant sizes compile to single moves. */
        else if (item == 2) memcpy(element, value, 2);
        else *element = *value;
        uint32_t transition = load_entry(transitions, state);
        base = transition >> 8;
        bits = transition & 255;
    }
    return position + bits;
}

/* At least 57 bits from `position`, the first of them in the top bit. */
static inline uint64_t peek(const Py_buffer *body, uint64_t position) {
    return __builtin_bswap64(load_word(body, position / 8)) << position % 8;
}

static inline int32_t branch(const Py_buffer *tree, int32_t node, uint32_t bit) {
    return node < tree->len / 8 ? (int32_t)load_entry(tree, 2 * (uint64_t)node + bit) : 0;
}

static bool decode_huffman(const Py_buffer *body, const Py_buffer *tree, const Py_buffer *out) {
    struct { int32_t node, length; } prefixes[1 << PREFIX_BITS];
    for (uint32_t prefix = 0; prefix < 1 << PREFIX_BITS; prefix++) {
        int32_t node = 0, length = 0;
        do node = branch(tree, node, (prefix >> (PREFIX_BITS - ++length)) & 1);
        while (node > 0 && length < PREFIX_BITS);
        prefixes[prefix].node = node;
        prefixes[prefix].length = length;
    }
    const uint64_t last = 8 * (uint64_t)body->len;
    uint64_t position = 0;
    for (Py_ssize_t filled = 0;; filled++) {
        uint64_t prefix = peek(body, position) >> (64 - PREFIX_BITS);
        int32_t node = prefixes[prefix].node;
        position += prefixes[prefix].length;
        while (node > 0 && position < last) node = branch(tree, node, peek(body, position++) >> 63);
        if (position > last) return false;
        if (node >= END_MARK || filled == out->len) return node == END_MARK && filled == out->len;
        ((int8_t *)out->buf)[filled] = (int8_t)(node - LEAF_BIAS);
    }
}

static PyObject *fse(PyObject *module, PyObject *arguments) {
    Py_buffer stream, transitions, values, out;
    unsigned long long start;
    int64_t end;
    if (!PyArg_ParseTuple(arguments, "y*Ky*y*w*", &stream, &start, &transitions, &values, &out)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    end = decode_fse(&stream, start, &transitions, &values, &out);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&stream);
    PyBuffer_Release(&transitions);
    PyBuffer_Release(&values);
    PyBuffer_Release(&out);
    return PyLong_FromLongLong(end);
}

static PyObject *huffman(PyObject *module, PyObject *arguments) {
    Py_buffer body, tree, out;
    bool is_complete;
    if (!PyArg_ParseTuple(arguments, "y*y*w*", &body, &tree, &out)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    is_complete = decode_huffman(&body, &tree, &out);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&body);
    PyBuffer_Release(&tree);
    PyBuffer_Release(&out);
    return PyBool_FromLong(is_complete);
}

static PyMethodDef methods[] = {
    {"fse", fse, METH_VARARGS, NULL},
    {"huffman", huffman, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "entropy", .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit_entropy(void) { return PyModuleDef_Init(&definition); }
