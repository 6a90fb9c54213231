/* The boundary of the garble and evaluate loops: every size and index is checked here. */
#include "gate_loop.h"

/* A tweak has 32 bits for the gate and its input, and a narrow layer's last group is padded. */
#define MAX_AND_GATES ((Py_ssize_t)1 << 27)

typedef struct {
    Py_buffer wires, lanes;
    Py_ssize_t start;
} source;

typedef struct {
    int three_halves;
    Py_ssize_t slots, lanes;
    unsigned long long call;
    Py_buffer seed, delta, dice_seed, loads, gates, layers, stores, wiring, tables, out;
    PyObject *sources;
} arguments;

static bool all_below(const Py_buffer *buffer, Py_ssize_t bound) {
    const uint32_t *values = buffer->buf;
    uint32_t largest = 0;
    for (Py_ssize_t i = 0; i < buffer->len / 4; i++) largest = values[i] > largest ? values[i] : largest;
    return require(largest < bound, "a slot is out of range");
}

static bool is_aligned(const Py_buffer *buffer, uintptr_t bytes) {
    return require(buffer->len == 0 || (uintptr_t)buffer->buf % bytes == 0, "an array is misaligned");
}

static bool has_rows(const Py_buffer *buffer, Py_ssize_t columns, const char *name) {
    return has_size(buffer, buffer->len / (4 * columns), 4 * columns, name) && is_aligned(buffer, 4);
}

static bool check_block(const arguments *a, job *j) {
    if (!(has_rows(&a->loads, 2, "loads") && has_rows(&a->gates, 3, "gates") &&
          has_rows(&a->layers, 2, "layers") && has_rows(&a->stores, 1, "stores") &&
          has_size(&a->wiring, a->loads.len, 1, "wiring") && is_aligned(&a->wiring, 4) &&
          require(a->slots >= 2 && a->slots <= UINT32_MAX, "too many slots, or too few") &&
          all_below(&a->gates, a->slots) && all_below(&a->stores, a->slots)))
        return false;
    *j = (job){.gates = a->gates.buf, .layers = a->layers.buf, .stores = a->stores.buf,
               .load_count = a->loads.len / 8, .layer_count = a->layers.len / 8,
               .store_count = a->stores.len / 4, .lanes = a->lanes,
               .tables = a->tables.buf, .out = a->out.buf};
    uint64_t xors = 0, ands = 0;
    for (size_t i = 0; i < j->layer_count; i++) xors += j->layers[2 * i], ands += j->layers[2 * i + 1];
    if (!(require(xors + ands == (uint64_t)a->gates.len / 12, "the layers do not add up") &&
          has_size(&a->out, a->lanes, 4 * a->stores.len, "out") &&
          require(!ands || (uint64_t)a->lanes <= MAX_AND_GATES / ands, "too many gates for one call")))
        return false;
    Py_ssize_t count = j->and_gates = ands * a->lanes;
    return has_size(&a->tables, a->three_halves ? 24 * count + (count + 7) / 8 * 5 : 32 * count, 1,
                    "tables");
}

static bool open_source(PyObject *pair, Py_ssize_t lanes, source *s) {
    PyObject *wires, *chosen;
    if (!(require(PyTuple_Check(pair), "a source is a tuple") &&
          PyArg_ParseTuple(pair, "OO", &wires, &chosen) && open_wires(wires, &s->wires)))
        return false;
    const Py_ssize_t available = s->wires.shape[1];
    if (PyLong_Check(chosen)) {
        s->start = PyLong_AsSsize_t(chosen);
        return require(s->start >= 0 && s->start <= available - lanes, "a lane is out of range");
    }
    if (PyObject_GetBuffer(chosen, &s->lanes, PyBUF_SIMPLE) < 0 ||
        !has_size(&s->lanes, lanes, 8, "lanes") || !is_aligned(&s->lanes, 8))
        return false;
    bool inside = true;
    for (Py_ssize_t i = 0; i < lanes; i++) inside &= ((const uint64_t *)s->lanes.buf)[i] < (uint64_t)available;
    return require(inside, "a lane is out of range");
}

static bool find_loads(const arguments *a, const source *sources, Py_ssize_t count, load *loads) {
    const uint32_t *wiring = a->wiring.buf, *slots = a->loads.buf;
    for (Py_ssize_t i = 0; i < a->loads.len / 8; i++) {
        const uint32_t which = wiring[2 * i], row = wiring[2 * i + 1], slot = slots[2 * i + 1];
        if (!require(which < count && row < sources[which].wires.shape[0] && slot < a->slots,
                     "a load is out of range"))
            return false;
        const source *s = &sources[which];
        const Py_ssize_t *strides = s->wires.strides;
        loads[i] = (load){(const char *)s->wires.buf + row * strides[0] + s->start * strides[1],
                          strides[1], s->lanes.buf, slot};
    }
    return true;
}

static void run_job(const arguments *a, job *j, bool garbling) {
    hasher h = {.key = derived_key(a->seed.buf, 0, a->call), .seed = a->seed.buf, .call = a->call};
    if (garbling) h.delta = block_load(a->delta.buf);
    if (!a->three_halves) {
        garbling ? run_lanes(j, &h, false, true) : run_lanes(j, &h, false, false);
        return;
    }
    block u;
    expand_blocks(a->seed.buf, 1, a->call, &u, 1);
    three_halves_start(&h, u);
    uint8_t *packed = j->tables + 24 * j->and_gates;
    if (garbling) {
        expand_seed(&a->dice_seed, 0, a->call, j->dice, j->and_gates / 16 + 2);
        run_lanes(j, &h, true, true);
        pack_control(j->control, packed, j->and_gates);
    } else {
        unpack_control(packed, j->control, j->and_gates);
        run_lanes(j, &h, true, false);
    }
}

static bool run_checked(const arguments *a, bool garbling) {
    job j;
    if (!(has_size(&a->seed, 1, 16, "seed") && check_block(a, &j))) return false;
    const Py_ssize_t count = PyTuple_Size(a->sources);
    const size_t slot_bytes = (size_t)a->slots * sizeof(block) * (j.lanes < GROUP ? 1 : GROUP);
    const size_t control_bytes = a->three_halves ? j.and_gates + 32 : 0;
    source *sources = PyMem_Calloc(count + 1, sizeof(source));
    load *loads = PyMem_Calloc(j.load_count + 1, sizeof(load));
    uint8_t *scratch = PyMem_Calloc(64 + slot_bytes + 2 * control_bytes, 1);

    bool valid = (sources && loads && scratch) || PyErr_NoMemory();
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = open_source(PyTuple_GetItem(a->sources, i), a->lanes, &sources[i]);
    valid = valid && find_loads(a, sources, count, loads);
    if (valid) {
        uint8_t *aligned = scratch + -(uintptr_t)scratch % 64;
        j.loads = loads;
        j.slots = (block *)aligned;
        j.control = aligned + slot_bytes;
        j.dice = j.control + control_bytes;
        Py_BEGIN_ALLOW_THREADS
        run_job(a, &j, garbling);
        Py_END_ALLOW_THREADS
    }

    for (Py_ssize_t s = 0; sources && s < count; s++)
        PyBuffer_Release(&sources[s].wires), PyBuffer_Release(&sources[s].lanes);
    PyMem_Free(sources), PyMem_Free(loads), PyMem_Free(scratch);
    return valid;
}

#define SHARED_FORMAT "p(ny*y*y*y*)O!y*ny*K"
#define SHARED_FIELDS(a)                                                                     \
    &a.three_halves, &a.slots, &a.loads, &a.gates, &a.layers, &a.stores, &PyTuple_Type,      \
        &a.sources, &a.wiring, &a.lanes, &a.seed, &a.call

static void release(arguments *a) {
    Py_buffer *held[] = {&a->seed,   &a->delta,  &a->dice_seed, &a->loads,  &a->gates,
                         &a->layers, &a->stores, &a->wiring,    &a->tables, &a->out};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++) PyBuffer_Release(held[i]);
}

FUNCTION(garble) {
    __attribute__((cleanup(release))) arguments a = {0};
    bool valid = PyArg_ParseTuple(args, SHARED_FORMAT "y*y*w*w*", SHARED_FIELDS(a), &a.delta,
                                  &a.dice_seed, &a.tables, &a.out) &&
                 has_size(&a.delta, 1, 16, "delta") && has_size(&a.dice_seed, 1, 32, "dice_seed");
    return valid && run_checked(&a, true) ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(evaluate) {
    __attribute__((cleanup(release))) arguments a = {0};
    bool valid = PyArg_ParseTuple(args, SHARED_FORMAT "y*w*", SHARED_FIELDS(a), &a.tables, &a.out);
    return valid && run_checked(&a, false) ? Py_NewRef(Py_None) : NULL;
}
