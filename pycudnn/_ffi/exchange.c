/* Arrays by protocol, and DLPack capsules made and consumed. These functions handle Python
   objects, and cffi drops the GIL around its calls, so they are added to the module as ordinary
   built-in functions. */

#include <stdatomic.h>
#include <unistd.h>

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

typedef struct dl_table {
    uint32_t major, minor;
    struct dl_table *older;
    void *allocate;
    int (*export_owned)(void *array, dl_versioned **out);
    void *import, *export_borrowed;
    int (*current_stream)(int32_t device_type, int32_t device_id, void **out);
} dl_table;

enum { DL_CPU = 1, DL_CUDA = 2, MAX_AXES = 64 };
static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

/* A capsule that still has its first name owns its tensor. A deleter may run Python code, and a
   capsule may die while an exception is in flight, so that is set aside. */
static void destroy_capsule(PyObject *capsule)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, VERSIONED)) {
        dl_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->deleter)
            managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, LEGACY)) {
        dl_legacy *managed = PyCapsule_GetPointer(capsule, LEGACY);
        if (managed->deleter)
            managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

/* Consuming. The result is (address, signature, stream, owner). The signature is a run of int64:
   device type, device, type code, bits, lanes, flags (-1 in the legacy format), the address
   modulo 16 (-1 if nothing is there), rank, shape, and the strides if there are any. Python
   checks it. */

/* PyTorch exports a tensor that has no storage with its offset for an address. Real memory is
   seldom that low, so most calls are spared the lookup. */
static int has_memory(const dl_tensor *t, uintptr_t address)
{
    if (address >> 40)
        return 1;
    if (t->device_type == DL_CUDA && cuPointerGetAttributes)
        return pc_device_of(address) >= 0;
    return pc_is_mapped(address, 1);
}

static PyObject *describe(const dl_tensor *t, int64_t flags, PyObject *stream, PyObject *owner)
{
    if (t->rank < 0 || t->rank > MAX_AXES || (t->rank && !t->shape))
        return PyErr_Format(PyExc_ValueError, "its DLPack tensor has rank %d", (int)t->rank);
    uintptr_t address = (uintptr_t)t->data + t->byte_offset;
    int64_t fields[8 + 2 * MAX_AXES];
    int64_t place = has_memory(t, address) ? (int64_t)(address % 16) : -1;
    int64_t head[] = {t->device_type, t->device_id, t->code, t->bits,
                      t->lanes,       flags,        place,   t->rank};
    Py_ssize_t count = 0;
    for (int i = 0; i < 8; i++)
        fields[count++] = head[i];
    for (int i = 0; i < t->rank; i++)
        fields[count++] = t->shape[i];
    for (int i = 0; t->strides && i < t->rank; i++)
        fields[count++] = t->strides[i];
    PyObject *number = PyLong_FromSize_t(address);
    PyObject *signature = PyBytes_FromStringAndSize((char *)fields, count * 8);
    PyObject *result = number && signature ? PyTuple_Pack(4, number, signature, stream, owner) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(signature);
    return result;
}

static PyObject *refuse_version(uint32_t major)
{
    return PyErr_Format(PyExc_ValueError, "it speaks DLPack %u, and pycudnn DLPack 1", major);
}

/* consume(capsule): takes the tensor over, into an owner that only pycudnn holds. */
static PyObject *consume(PyObject *self, PyObject *capsule)
{
    int versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_ValueError, "its __dlpack__ gave no unused DLPack capsule");
    const char *name = versioned ? VERSIONED : LEGACY;
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (versioned && ((dl_versioned *)managed)->major != 1)
        return refuse_version(((dl_versioned *)managed)->major);
    PyObject *owner = PyCapsule_New(managed, name, destroy_capsule);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    PyObject *result = versioned ? describe(&((dl_versioned *)managed)->tensor,
                                            ((dl_versioned *)managed)->flags, Py_None, owner)
                                 : describe(&((dl_legacy *)managed)->tensor, -1, Py_None, owner);
    Py_DECREF(owner);
    return result;
}

/* find_table(capsule): the address of the version 1 exchange table in it, or 0. */
static PyObject *find_table(PyObject *self, PyObject *capsule)
{
    dl_table *table = NULL;
    if (PyCapsule_IsValid(capsule, "dlpack_exchange_api"))
        table = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    while (table && table->major != 1)
        table = table->older;
    return PyLong_FromVoidPtr(table);
}

/* exchange(table, array): reads an array, and its library's current stream, through the table. */
static PyObject *exchange(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    dl_table *table = count == 2 ? PyLong_AsVoidPtr(arguments[0]) : NULL;
    dl_versioned *managed = NULL;
    void *stream = NULL;
    if (!table || table->export_owned(arguments[1], &managed) || !managed)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_BufferError, "its export failed");
    PyObject *owner = PyCapsule_New(managed, VERSIONED, destroy_capsule);
    if (!owner)
        return NULL;
    dl_tensor *t = &managed->tensor;
    PyObject *number = NULL, *result = NULL;
    if (managed->major != 1)
        refuse_version(managed->major);
    else if (t->device_type != DL_CUDA || !table->current_stream(DL_CUDA, t->device_id, &stream))
        number = PyLong_FromVoidPtr(stream);
    if (number)
        result = describe(t, managed->flags, number, owner);
    Py_XDECREF(number);
    Py_DECREF(owner);
    return result;
}

/* read_interface_fast(array): the same four things from a __cuda_array_interface__.
   Anything unusual gives None, and is left to Python. */
enum { INTERFACE, DATA, SHAPE, STRIDES, TYPESTR, STREAM, MASK, WORDS };
static PyObject *words[WORDS];

/* Bytes hash and compare faster than nested tuples do. */
static PyObject *interface_signature(PyObject **of, int64_t place)
{
    int64_t fields[4 + 2 * 8] = {place};
    Py_ssize_t count = 3, length;
    const char *typestr = PyUnicode_AsUTF8AndSize(of[TYPESTR], &length);
    if (!typestr || length > 8 || (fields[1] = PyTuple_Size(of[SHAPE])) > 8)
        return NULL;
    memcpy(fields + 2, typestr, length);
    for (int word = SHAPE; word <= STRIDES && of[word] != Py_None; word++) {
        if (PyTuple_Size(of[word]) != fields[1])
            return NULL;
        for (int axis = 0; axis < fields[1]; axis++) {
            PyObject *number = PyTuple_GetItem(of[word], axis);
            if (!PyLong_CheckExact(number))
                return NULL;
            fields[count++] = PyLong_AsLongLong(number);
        }
    }
    /* The odd length tells it from every DLPack signature. */
    return PyBytes_FromStringAndSize((const char *)fields, count * sizeof *fields + 1);
}

static PyObject *read_interface_fast(PyObject *self, PyObject *array)
{
    PyObject *interface = PyObject_GetAttr(array, words[INTERFACE]), *result = NULL, *of[WORDS];
    if (interface && PyDict_CheckExact(interface)) {
        for (int i = DATA; i < WORDS; i++)
            of[i] = PyDict_GetItem(interface, words[i]) ?: Py_None;
        if (PyTuple_CheckExact(of[DATA]) && PyTuple_Size(of[DATA]) == 2 && of[MASK] == Py_None &&
            PyTuple_CheckExact(of[SHAPE]) && PyUnicode_CheckExact(of[TYPESTR]) &&
            (of[STRIDES] == Py_None || PyTuple_CheckExact(of[STRIDES])) &&
            PyUnicode_ReadChar(of[TYPESTR], 1) != 'V') {
            PyObject *number = PyTuple_GetItem(of[DATA], 0), *stream = of[STREAM];
            uintptr_t address = PyLong_AsSize_t(number);
            long read_only = PyObject_IsTrue(PyTuple_GetItem(of[DATA], 1));
            int64_t place = pc_device_of(address) * 32 + read_only * 16 + (int)(address % 16);
            PyObject *signature = interface_signature(of, place);
            /* The interface calls the default stream 1. */
            stream = stream != Py_None && PyLong_AsSize_t(stream) == 1 ? PyLong_FromLong(0) : Py_NewRef(stream);
            if (signature && !PyErr_Occurred())
                result = PyTuple_Pack(4, number, signature, stream, array);
            Py_XDECREF(signature);
            Py_XDECREF(stream);
        }
    }
    Py_XDECREF(interface);
    if (result || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)))
        return result;
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* Producing. One allocation holds the tensor, its shape and strides, and a reference to the
   memory's owner. A consumer may call the deleter in any thread, or after Python has gone. */

typedef struct {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    } managed;
    PyObject *owner;
    int64_t extents[];
} exported_tensor;

static atomic_int deleting, exiting;

static void delete_export(exported_tensor *made)
{
    deleting++;
    if (!exiting && Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(made->owner);
        PyGILState_Release(gil);
    }
    deleting--;
    free(made);
}

/* finish_deleters(), for atexit. Once Python finalises, it ends any thread that waits for the GIL,
   which within a C++ destructor aborts the process. So the deleters that wait are let through, and
   later ones leave Python alone. The wait has a limit, since a fork copies the count and no thread. */
static PyObject *finish_deleters(PyObject *self, PyObject *unused)
{
    exiting = 1;
    Py_BEGIN_ALLOW_THREADS
    for (int waited = 0; deleting && waited < 1000; waited++)
        usleep(1000);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static void delete_export_legacy(dl_legacy *managed) { delete_export((exported_tensor *)managed); }
static void delete_export_versioned(dl_versioned *managed) { delete_export((exported_tensor *)managed); }

/* produce(address, device type, device, type code, bits, extents, owner, versioned, flags): a
   capsule. `extents` is the shape and then the strides, as int64. */
static PyObject *produce(PyObject *self, PyObject *arguments)
{
    unsigned long long address, flags;
    dl_tensor t = {.lanes = 1};
    PyObject *extents, *owner;
    int versioned;
    if (!PyArg_ParseTuple(arguments, "KiibbSOpK", &address, &t.device_type, &t.device_id, &t.code,
                          &t.bits, &extents, &owner, &versioned, &flags))
        return NULL;
    Py_ssize_t bytes = PyBytes_Size(extents);
    exported_tensor *made = malloc(sizeof *made + bytes);
    if (!made)
        return PyErr_NoMemory();
    memcpy(made->extents, PyBytes_AsString(extents), bytes);
    t.data = (void *)(uintptr_t)address;
    t.rank = bytes / 16;
    t.shape = made->extents;
    t.strides = made->extents + t.rank;
    if (versioned)
        made->managed.versioned = (dl_versioned){1, 0, made, delete_export_versioned, flags, t};
    else
        made->managed.legacy = (dl_legacy){t, made, delete_export_legacy};
    made->owner = Py_NewRef(owner);
    PyObject *capsule = PyCapsule_New(made, versioned ? VERSIONED : LEGACY, destroy_capsule);
    if (!capsule)
        delete_export(made);
    return capsule;
}

/* address_of(array): where a host array's first element is, whatever its strides and dtype. */
static PyObject *address_of(PyObject *self, PyObject *array)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES))
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(view.buf);
    PyBuffer_Release(&view);
    return address;
}

static PyMethodDef functions[] = {
    {"execute", (PyCFunction)(void (*)(void))execute, METH_FASTCALL, NULL},
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {"consume", consume, METH_O, NULL},
    {"find_table", find_table, METH_O, NULL},
    {"exchange", (PyCFunction)(void (*)(void))exchange, METH_FASTCALL, NULL},
    {"read_interface_fast", read_interface_fast, METH_O, NULL},
    {"produce", produce, METH_VARARGS, NULL},
    {"finish_deleters", finish_deleters, METH_NOARGS, NULL},
    {"address_of", address_of, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

int pc_add_functions(uintptr_t module)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    int status = PyModule_AddFunctions((PyObject *)module, functions);
    const char *spelled[] = {"__cuda_array_interface__", "data", "shape", "strides", "typestr",
                             "stream", "mask"};
    for (int i = 0; i < WORDS; i++)
        status |= !(words[i] = PyUnicode_InternFromString(spelled[i]));
    PyGILState_Release(gil);
    return status;
}
