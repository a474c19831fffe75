/* The part of the CUDA driver API that pycudnn calls. Handles and device addresses are
   uintptr_t here, so that Python holds them as plain integers. */

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_READY = 600,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    CU_STREAM_SET_CAPTURE_DEPENDENCIES = 1,
    CU_EVENT_DISABLE_TIMING = 2
};

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuGetErrorName(int status, const char **name);
int cuGetErrorString(int status, const char **text);

int cuDeviceGetCount(int *count);
int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetName(char *name, int room, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDevicePrimaryCtxRetain(uintptr_t *context, int device);
int cuCtxGetCurrent(uintptr_t *context);
int cuCtxSetCurrent(uintptr_t context);
int cuCtxSynchronize(void);
int cuCtxRecordEvent(uintptr_t context, uintptr_t event);

int cuMemAlloc_v2(uintptr_t *address, size_t bytes);
int cuMemGetInfo_v2(size_t *free, size_t *total);
int cuMemFree_v2(uintptr_t address);
int cuMemHostAlloc(uintptr_t *address, size_t bytes, unsigned flags);
int cuMemFreeHost(uintptr_t address);
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, uintptr_t address);
int cuMemcpyHtoDAsync_v2(uintptr_t target, uintptr_t source, size_t bytes, uintptr_t stream);
int cuMemcpyDtoHAsync_v2(uintptr_t target, uintptr_t source, size_t bytes, uintptr_t stream);
int cuMemcpyDtoDAsync_v2(uintptr_t target, uintptr_t source, size_t bytes, uintptr_t stream);
int cuMemsetD8Async(uintptr_t target, unsigned char value, size_t bytes, uintptr_t stream);

int cuStreamCreate(uintptr_t *stream, unsigned flags);
int cuStreamDestroy_v2(uintptr_t stream);
int cuStreamGetCtx(uintptr_t stream, uintptr_t *context);
int cuStreamQuery(uintptr_t stream);
int cuStreamSynchronize(uintptr_t stream);
int cuStreamWaitEvent(uintptr_t stream, uintptr_t event, unsigned flags);
int cuEventCreate(uintptr_t *event, unsigned flags);
int cuEventDestroy_v2(uintptr_t event);
int cuEventRecord(uintptr_t event, uintptr_t stream);
int cuEventQuery(uintptr_t event);
int cuEventSynchronize(uintptr_t event);
int cuEventElapsedTime(float *milliseconds, uintptr_t start, uintptr_t end);

int cuStreamIsCapturing(uintptr_t stream, int *status);
int cuStreamGetCaptureInfo_v2(uintptr_t stream, int *status, unsigned long long *id, void *graph,
                              void *dependencies, size_t *dependency_count);
int cuStreamUpdateCaptureDependencies(uintptr_t stream, uintptr_t *nodes, size_t count,
                                      unsigned flags);
int cuThreadExchangeStreamCaptureMode(int *mode);
int cuStreamBeginCapture_v2(uintptr_t stream, int mode);
int cuStreamEndCapture(uintptr_t stream, uintptr_t *graph);
int cuGraphCreate(uintptr_t *graph, unsigned flags);
int cuGraphInstantiateWithFlags(uintptr_t *executable, uintptr_t graph, unsigned long long flags);
int cuGraphLaunch(uintptr_t executable, uintptr_t stream);
int cuGraphExecDestroy(uintptr_t executable);
int cuGraphDestroy(uintptr_t graph);

int cuModuleLoadData(uintptr_t *module, const void *image);
int cuModuleUnload(uintptr_t module);
int cuModuleGetFunction(uintptr_t *function, uintptr_t module, const char *name);
int cuLaunchKernel(uintptr_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   uintptr_t stream, void **arguments, void **extra);
