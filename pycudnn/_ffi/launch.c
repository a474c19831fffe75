/* The steps that every call takes: select the GPU, and launch a cached plan. */

static __thread int callers_capture_mode;

/* Makes a context current. Returns 0 if it was already, or else a state for pc_leave: the
   caller's context, whose low bits are free for flags. */
uintptr_t pc_select(uintptr_t context)
{
    uintptr_t current = 0;
    cuCtxGetCurrent(&current);
    if (current == context)
        return 0;
    cuCtxSetCurrent(context);
    return current | PC_SWITCHED;
}

/* pc_select, which also reports a capture of the queue's stream. PyTorch captures in a mode that
   forbids allocation, so the thread is relaxed until pc_leave. */
uintptr_t pc_enter(const pc_queue *queue)
{
    uintptr_t state = pc_select(queue->context);
    int capturing = 0;
    if (queue->stream)
        cuStreamIsCapturing(queue->stream, &capturing);
    if (!capturing)
        return state;
    callers_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    return state | PC_CAPTURING;
}

void pc_leave(uintptr_t state)
{
    if (state & PC_CAPTURING)
        cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    if (state & PC_SWITCHED)
        cuCtxSetCurrent(state & ~(uintptr_t)(PC_SWITCHED | PC_CAPTURING));
}

/* cuStreamQuery. In any but the relaxed mode it would spoil another library's capture. */
int pc_query(const pc_queue *queue)
{
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    int status = cuStreamQuery(queue->stream);
    cuThreadExchangeStreamCaptureMode(&mode);
    return status;
}

int pc_is_idle(const pc_queue *queue) { return !pc_query(queue); }

/* The free bytes of the selected GPU, or SIZE_MAX with none. */
size_t pc_free_memory(void)
{
    size_t free_bytes, total;
    return cuMemGetInfo_v2 && !cuMemGetInfo_v2(&free_bytes, &total) ? free_bytes : SIZE_MAX;
}

static int make_pack(const pc_graph_plan *plan, const uintptr_t *addresses, uintptr_t *made)
{
    int64_t ids[PC_SLOTS];
    for (int i = 0; i < plan->count; i++)
        ids[i] = plan->slots[i] + 1;
    uintptr_t pack;
    int status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    if (status)
        return status;
    status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                                      plan->count, ids);
    if (!status)
        status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                          CUDNN_TYPE_VOID_PTR, plan->count, addresses);
    if (!status)
        status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                          CUDNN_TYPE_VOID_PTR, 1, addresses + plan->count);
    if (!status)
        status = cudnnBackendFinalize(pack);
    if (status)
        cudnnBackendDestroyDescriptor(pack);
    else
        *made = pack;
    return status;
}

enum { KEPT_PACKS = sizeof ((pc_graph_plan *)0)->packs / sizeof(uintptr_t) };

/* Pools hand out the same addresses again and again, so the latest packs are kept. */
static int execute_on(pc_graph_plan *plan, const uintptr_t *addresses)
{
    uintptr_t pack = 0;
    size_t bytes = (plan->count + 1) * sizeof *addresses;
    for (int i = 0; !pack && i < KEPT_PACKS; i++)
        if (!memcmp(plan->addresses[i], addresses, bytes))
            pack = plan->packs[i];
    if (!pack) {
        int status = make_pack(plan, addresses, &pack), place = plan->next_pack;
        if (status)
            return status;
        if (plan->packs[place])
            cudnnBackendDestroyDescriptor(plan->packs[place]);
        plan->packs[place] = pack;
        memcpy(plan->addresses[place], addresses, bytes);
        plan->next_pack = (place + 1) % KEPT_PACKS;
    }
    return cudnnBackendExecute(plan->queue->cudnn, plan->plan, pack);
}

/* execute(address of a pc_graph_plan, list of pointers): cuDNN's status. It reads only the pointers
   that it needs, where cffi would convert the whole list. */
static PyObject *execute(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    pc_graph_plan *plan = PyLong_AsVoidPtr(arguments[0]);
    uintptr_t addresses[PC_SLOTS + 1];
    for (int i = 0; i <= plan->count; i++) {
        int slot = i < plan->count ? plan->slots[i] : plan->workspace_slot;
        PyObject *number = PyList_GetItem(arguments[1], slot);
        if (!number)
            return NULL;
        addresses[i] = PyLong_AsUnsignedLongMask(number);
    }
    if (PyErr_Occurred())
        return NULL;
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = execute_on(plan, addresses);
    Py_END_ALLOW_THREADS
    return PyLong_FromLong(status);
}

void pc_destroy_packs(pc_graph_plan *plan)
{
    for (int i = 0; i < KEPT_PACKS && plan->packs[i]; i++)
        cudnnBackendDestroyDescriptor(plan->packs[i]);
}

/* launch(address of a pc_kernel, list of pointers, tuple of scalars): the driver's status.
   Every kernel takes (Call, Geometry). Call is declared again in engines/kernel/common.cu. */
static PyObject *launch(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    struct {
        uintptr_t pointers[PC_SLOTS];
        double scalars[PC_SCALARS];
    } call = {{0}, {0}};
    const pc_kernel *kernel = PyLong_AsVoidPtr(arguments[0]);
    Py_ssize_t pointers = PyList_Size(arguments[1]), scalars = PyTuple_Size(arguments[2]);
    if (pointers > PC_SLOTS || scalars > PC_SCALARS)
        return PyLong_FromLong(1); /* The driver's "invalid value". */
    for (int i = 0; i < pointers; i++)
        call.pointers[i] = PyLong_AsUnsignedLongMask(PyList_GetItem(arguments[1], i));
    for (int i = 0; i < scalars; i++)
        call.scalars[i] = PyFloat_AsDouble(PyTuple_GetItem(arguments[2], i));
    if (PyErr_Occurred())
        return NULL;
    void *parameters[] = {&call, kernel->geometry};
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = cuLaunchKernel(kernel->function, kernel->grid[0], kernel->grid[1], 1, kernel->threads,
                            1, 1, 0, kernel->queue->stream, parameters, NULL);
    Py_END_ALLOW_THREADS
    return PyLong_FromLong(status);
}

int pc_replay(const pc_queue *queue, uintptr_t executable)
{
    uintptr_t state = pc_select(queue->context);
    int status = cuGraphLaunch(executable, queue->stream);
    pc_leave(state);
    return status;
}

pc_allocation pc_locate(uintptr_t address)
{
    pc_allocation found = {0, 0, 0, 0};
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&found.memory_type, &found.device, &found.start, &found.bytes};
    if (!cuPointerGetAttributes || cuPointerGetAttributes(4, attributes, values, address))
        found.memory_type = 0;
    return found;
}

/* The GPU that an address belongs to, or a negative number. It costs less than pc_locate. */
int pc_device_of(uintptr_t address)
{
    int attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, device = -1;
    void *value = &device;
    if (!cuPointerGetAttributes || cuPointerGetAttributes(1, &attribute, &value, address))
        return -1;
    return device;
}
