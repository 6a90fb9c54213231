/* From bits to labels and back. */
#include "labels.h"

#define BATCH (VEC_BLOCKS == 4 ? 4 : 8)
#define BATCH_BLOCKS (BATCH * VEC_BLOCKS)

void expand_blocks(const void *seed, uint64_t first, uint64_t high, void *out, size_t count) {
    const aes_key key = aes_expand(seed);
    for (size_t done = 0; done < count; done += BATCH_BLOCKS) {
        uint8_t *to = (uint8_t *)out + 16 * done;
        vec x[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) x[i] = vec_counters(first + done + i * VEC_BLOCKS, high);
        aes_encrypt(&key, x, BATCH);
        if (count - done >= BATCH_BLOCKS) {
            UNROLL for (int i = 0; i < BATCH; i++) vec_store(to + i * sizeof(vec), x[i]);
        } else {
            memcpy(to, x, 16 * (count - done));
        }
    }
}

void expand_seed(const Py_buffer *seed, uint64_t first, uint64_t high, void *out, size_t count) {
    const block start = seed->len == 32 ? block_load((const uint8_t *)seed->buf + 16) : (block){0};
    expand_blocks(seed->buf, start[0] + first, start[1] + high, out, count);
}

bool open_wires(PyObject *wires, Py_buffer *buffer) {
    return PyObject_GetBuffer(wires, buffer, PyBUF_STRIDES) == 0 &&
           require(buffer->ndim == 3 && buffer->itemsize == 8 && buffer->shape[2] == 2 &&
                       (buffer->strides[2] == 8 || buffer->len == 0),
                   "labels must have the shape (rows, lanes, 2)");
}

FUNCTION(expand_labels) {
    BUFFER seed = {0}, out = {0};
    unsigned long long first;
    if (!PyArg_ParseTuple(args, "y*Kw*", &seed, &first, &out)) return NULL;
    bool valid = has_size(&seed, seed.len == 32 ? 2 : 1, 16, "seed") &&
                 has_size(&out, out.len / 16, 16, "out");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    expand_seed(&seed, first, 0, out.buf, (size_t)out.len / 16);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(add_delta) {
    BUFFER labels = {0}, bits = {0}, delta = {0};
    if (!PyArg_ParseTuple(args, "w*y*y*", &labels, &bits, &delta)) return NULL;
    Py_ssize_t count = labels.len / 16;
    bool valid = has_size(&labels, count, 16, "labels") &&
                 has_size(&bits, (count + 7) / 8, 1, "bits") && has_size(&delta, 1, 16, "delta");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const block offset = block_load(delta.buf);
    const uint8_t *packed = bits.buf;
    uint8_t *label = labels.buf;
    for (Py_ssize_t i = 0; i < count; i++, label += 16)
        add_block(label, offset & -(uint64_t)(packed[i >> 3] >> (i & 7) & 1));
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static void colours_loop(const Py_buffer *wires, uint8_t *out) {
    const Py_ssize_t rows = wires->shape[0], lanes = wires->shape[1], bytes = (rows + 7) / 8;
    const Py_ssize_t row_stride = wires->strides[0], lane_stride = wires->strides[1];
    for (Py_ssize_t byte = 0; byte < bytes; byte++) {
        const uint8_t *label = (const uint8_t *)wires->buf + 8 * byte * row_stride;
        const Py_ssize_t bits = rows - 8 * byte;
        for (Py_ssize_t lane = 0; lane < lanes; lane++, label += lane_stride) {
            unsigned packed = 0;
            UNROLL for (int bit = 0; bit < 8; bit++)
                if (bit < bits) packed |= (label[bit * row_stride] & 1u) << bit;
            out[lane * bytes + byte] = (uint8_t)packed;
        }
    }
}

FUNCTION(colours) {
    PyObject *labels;
    BUFFER wires = {0}, out = {0};
    if (!PyArg_ParseTuple(args, "Ow*", &labels, &out)) return NULL;
    bool valid = open_wires(labels, &wires) &&
                 has_size(&out, wires.shape[1], (wires.shape[0] + 7) / 8, "out");
    if (!valid) return NULL;
    Py_BEGIN_ALLOW_THREADS
    colours_loop(&wires, out.buf);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
