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

typedef union {
    uintptr_t address;
    double scalar;
} word;

/* Reads each argument from the call's list of pointers or tuple of scalars. It touches only those
   that it needs, where cffi would convert them all. Returns nonzero with a Python error set. */
static int read_arguments(const pc_argument *argument, int count, PyObject *const *call, word *words)
{
    for (int i = 0; i < count; i++, argument++) {
        PyObject *number;
        if (argument->kind == PC_CONSTANT)
            words[i].scalar = argument->constant;
        else if (argument->kind == PC_SCALAR && (number = PyTuple_GetItem(call[1], argument->position)))
            words[i].scalar = PyFloat_AsDouble(number);
        else if (argument->kind == PC_ADDRESS && (number = PyList_GetItem(call[0], argument->position)))
            words[i].address = PyLong_AsUnsignedLongMask(number) + argument->offset;
        else
            break;
    }
    return PyErr_Occurred() != NULL;
}

static int make_pack(const pc_graph_plan *plan, const uintptr_t *addresses, uintptr_t *made)
{
    const int tensors = plan->count - 1;
    uintptr_t pack;
    int status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    if (status)
        return status;
    status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                                      tensors, plan->ids);
    if (!status)
        status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                          CUDNN_TYPE_VOID_PTR, tensors, addresses);
    if (!status)
        status = cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                          CUDNN_TYPE_VOID_PTR, 1, addresses + tensors);
    if (!status)
        status = cudnnBackendFinalize(pack);
    if (status)
        cudnnBackendDestroyDescriptor(pack);
    else
        *made = pack;
    return status;
}

/* The CUDA graph of a pack, or 0. The relaxed mode spares another library's capture. */
static uintptr_t instantiate(const pc_graph_plan *plan, uintptr_t pack)
{
    uintptr_t graph, executable = 0;
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    if (!cuGraphCreate(&graph, 0)) {
        if (cudnnBackendPopulateCudaGraph(plan->queue->cudnn, plan->plan, pack, graph) ||
            cuGraphInstantiateWithFlags(&executable, graph, 0))
            executable = 0;
        cuGraphDestroy(graph);
    }
    cuThreadExchangeStreamCaptureMode(&mode);
    return executable;
}

/* The driver lets a launch that is in flight end first. The mode is relaxed as above. */
static void forget_replay(pc_pack *kept)
{
    if (kept->executable) {
        int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        cuThreadExchangeStreamCaptureMode(&mode);
        cuGraphExecDestroy(kept->executable);
        cuThreadExchangeStreamCaptureMode(&mode);
    }
    kept->executable = kept->uses = 0;
}

/* cudnnBackendExecute encodes attention's tensor maps anew at each call, and takes the host more
   than twice as long as a CUDA graph's launch. Returns whether a graph has been launched. */
static int replay(const pc_graph_plan *plan, pc_pack *kept)
{
    int capturing = 0;
    if (plan->queue->stream)
        cuStreamIsCapturing(plan->queue->stream, &capturing);
    if (capturing)
        return 0;
    if (kept->uses < PC_USES_BEFORE_REPLAY && ++kept->uses == PC_USES_BEFORE_REPLAY)
        kept->executable = instantiate(plan, kept->pack);
    return kept->executable && !cuGraphLaunch(kept->executable, plan->queue->stream);
}

/* Pools hand out the same addresses again and again, so the latest packs are kept. */
static int execute_on(pc_graph_plan *plan, const uintptr_t *addresses)
{
    pc_pack *kept = NULL;
    size_t bytes = plan->count * sizeof *addresses;
    for (int i = 0; !kept && i < PC_KEPT_PACKS && plan->packs[i].pack; i++)
        if (!memcmp(plan->addresses + i * plan->count, addresses, bytes))
            kept = plan->packs + i;
    if (!kept) {
        uintptr_t pack;
        int status = make_pack(plan, addresses, &pack), place = plan->next_pack;
        if (status)
            return status;
        kept = plan->packs + place;
        forget_replay(kept);
        if (kept->pack)
            cudnnBackendDestroyDescriptor(kept->pack);
        kept->pack = pack;
        memcpy(plan->addresses + place * plan->count, addresses, bytes);
        plan->next_pack = (place + 1) % PC_KEPT_PACKS;
    }
    if (plan->replays && replay(plan, kept))
        return 0;
    return cudnnBackendExecute(plan->queue->cudnn, plan->plan, kept->pack);
}

/* execute(address of a pc_graph_plan, list of pointers, tuple of scalars): cuDNN's status. */
static PyObject *execute(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    pc_graph_plan *plan = PyLong_AsVoidPtr(arguments[0]);
    word words[plan->count];
    uintptr_t addresses[plan->count];
    if (read_arguments(plan->arguments, plan->count, arguments + 1, words))
        return NULL;
    for (int i = 0; i < plan->count; i++) {
        const int kind = plan->arguments[i].kind;
        if (kind == PC_SCALAR) {
            const pc_value value = {words[i].scalar};
            if (plan->replays && value.integer != plan->values[i].integer) /* A graph holds it. */
                for (int pack = 0; pack < PC_KEPT_PACKS; pack++)
                    forget_replay(plan->packs + pack);
            plan->values[i] = value;
        }
        addresses[i] = kind == PC_ADDRESS ? words[i].address : (uintptr_t)(plan->values + i);
    }
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = execute_on(plan, addresses);
    Py_END_ALLOW_THREADS
    return PyLong_FromLong(status);
}

void pc_destroy_packs(pc_graph_plan *plan)
{
    for (int i = 0; i < PC_KEPT_PACKS && plan->packs[i].pack; i++) {
        forget_replay(plan->packs + i);
        cudnnBackendDestroyDescriptor(plan->packs[i].pack);
    }
}

/* launch(address of a pc_kernel, list of pointers, tuple of scalars): the driver's status.
   Every kernel takes (Call, Geometry). */
static PyObject *launch(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    const pc_kernel *kernel = PyLong_AsVoidPtr(arguments[0]);
    word call[kernel->count];
    if (read_arguments(kernel->arguments, kernel->count, arguments + 1, call))
        return NULL;
    void *parameters[] = {call, kernel->geometry};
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
