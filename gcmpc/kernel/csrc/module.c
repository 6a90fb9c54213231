/* The extension module of one instruction set. Its functions are those of gcmpc.kernel.reference. */
#include "buffers.h"

#if defined(KERNEL_VAES)
#define MODULE_NAME "_vaes"
#define MODULE_INIT PyInit__vaes
#elif defined(KERNEL_VAES256)
#define MODULE_NAME "_vaes256"
#define MODULE_INIT PyInit__vaes256
#elif defined(KERNEL_AESNI)
#define MODULE_NAME "_aesni"
#define MODULE_INIT PyInit__aesni
#else
#define MODULE_NAME "_arm"
#define MODULE_INIT PyInit__arm
#endif

/* A line for each file. */
#define EACH_FUNCTION(F)                                                                 \
    F(offer_triples) F(merge_triples) F(garble_shares) F(evaluate_shares) F(select_rows) \
    F(read_cells) F(peel_cells) F(fill_cells) F(place_items)                             \
    F(ot_choose) F(ot_extend) F(ot_hash) F(ot_mark) F(ot_digest)                         \
    F(garble) F(evaluate)                                                                \
    F(pad_rows) F(unpad_rows) F(add_rows)                                                \
    F(expand_labels) F(add_delta) F(colours)                                             \
    F(chain_hash) F(add_code)                                                            \
    F(pack_values) F(unpack_values)                                                      \
    F(route_layer)                                                                       \
    F(grow_trees) F(add_parities)
#define DECLARATION(name) FUNCTION(name);
#define METHOD(name) {#name, name, METH_VARARGS, NULL},

EACH_FUNCTION(DECLARATION)
static PyMethodDef methods[] = {EACH_FUNCTION(METHOD){NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = MODULE_NAME, .m_methods = methods};

PyMODINIT_FUNC MODULE_INIT(void) { return PyModule_Create(&definition); }
