/* The part of cuDNN 9 that pycudnn calls. Handles, descriptors and device addresses are
   uintptr_t here, so that Python holds them as plain integers. */

enum {
    CUDNN_STATUS_NOT_SUPPORTED = 3000,
    CUDNN_STATUS_INTERNAL_ERROR = 4000,
    CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED = 4003,
    CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004,
    CUDNN_DATA_FLOAT = 0,
    CUDNN_DATA_DOUBLE = 1,
    CUDNN_DATA_HALF = 2,
    CUDNN_DATA_INT8 = 3,
    CUDNN_DATA_INT32 = 4,
    CUDNN_DATA_UINT8 = 6,
    CUDNN_DATA_BFLOAT16 = 9,
    CUDNN_DATA_INT64 = 10,
    CUDNN_DATA_BOOLEAN = 11,
    CUDNN_CONVOLUTION = 0,
    CUDNN_CROSS_CORRELATION = 1
};

size_t cudnnGetVersion(void);
size_t cudnnGetCudartVersion(void);
const char *cudnnGetErrorString(int status);
void cudnnGetLastErrorString(char *text, size_t room);
int cudnnCreate(uintptr_t *handle);
int cudnnDestroy(uintptr_t handle);
int cudnnSetStream(uintptr_t handle, uintptr_t stream);

/* The graph API. */

enum {
    CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
    CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
    CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
    CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
    CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
    CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR = 7,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR = 11,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR = 12,
    CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
    CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
    CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
    CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,
    CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR = 38,

    CUDNN_TYPE_HANDLE = 0,
    CUDNN_TYPE_DATA_TYPE = 1,
    CUDNN_TYPE_INT64 = 3,
    CUDNN_TYPE_FLOAT = 4,
    CUDNN_TYPE_DOUBLE = 5,
    CUDNN_TYPE_VOID_PTR = 6,
    CUDNN_TYPE_CONVOLUTION_MODE = 7,
    CUDNN_TYPE_HEUR_MODE = 8,
    CUDNN_TYPE_KNOB_TYPE = 9,
    CUDNN_TYPE_NAN_PROPOGATION = 10,
    CUDNN_TYPE_NUMERICAL_NOTE = 11,
    CUDNN_TYPE_POINTWISE_MODE = 14,
    CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
    CUDNN_TYPE_BEHAVIOR_NOTE = 19,
    CUDNN_TYPE_CHAR = 24,

    CUDNN_ATTR_POINTWISE_MODE = 0,
    CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
    CUDNN_ATTR_POINTWISE_NAN_PROPAGATION = 2,
    CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP = 4,
    CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE = 5,
    CUDNN_ATTR_POINTWISE_ELU_ALPHA = 6,
    CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA = 7,
    CUDNN_ATTR_POINTWISE_SWISH_BETA = 8,
    CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
    CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
    CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
    CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
    CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
    CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
    CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
    CUDNN_ATTR_ENGINEHEUR_MODE = 200,
    CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
    CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
    CUDNN_ATTR_ENGINEHEUR_DEVICEPROP = 204,
    CUDNN_ATTR_ENGINECFG_ENGINE = 300,
    CUDNN_ATTR_ENGINECFG_KNOB_CHOICES = 302,
    CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
    CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
    CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION = 405,
    CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP = 407,
    CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE = 600,
    CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE = 601,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA = 706,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA = 707,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC = 708,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W = 709,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX = 710,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY = 711,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA = 712,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA = 713,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC = 714,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW = 715,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X = 716,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY = 717,
    CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
    CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
    CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
    CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
    CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
    CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
    CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
    CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
    CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
    CUDNN_ATTR_TENSOR_STRIDES = 903,
    CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
    CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
    CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
    CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
    CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
    CUDNN_ATTR_ENGINE_GLOBAL_INDEX = 1301,
    CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
    CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305,
    CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION = 2702,

    CUDNN_POINTWISE_ADD = 0,
    CUDNN_POINTWISE_RELU_FWD = 100,
    CUDNN_POINTWISE_TANH_FWD = 101,
    CUDNN_POINTWISE_SIGMOID_FWD = 102,
    CUDNN_POINTWISE_ELU_FWD = 103,
    CUDNN_POINTWISE_GELU_FWD = 104,
    CUDNN_POINTWISE_SOFTPLUS_FWD = 105,
    CUDNN_POINTWISE_SWISH_FWD = 106,

    CUDNN_HEUR_MODE_FALLBACK = 2,
    CUDNN_HEUR_MODE_A = 3,

    CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
    CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
    CUDNN_NUMERICAL_NOTE_FFT = 3,
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
    CUDNN_NUMERICAL_NOTE_WINOGRAD = 5,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4 = 6,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6 = 7,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 = 8,
    CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0
};

int cudnnBackendCreateDescriptor(int kind, uintptr_t *descriptor);
int cudnnBackendDestroyDescriptor(uintptr_t descriptor);
int cudnnBackendFinalize(uintptr_t descriptor);
int cudnnBackendSetAttribute(uintptr_t descriptor, int name, int type, int64_t count,
                             const void *values);
int cudnnBackendGetAttribute(uintptr_t descriptor, int name, int type, int64_t room,
                             int64_t *count, void *values);
int cudnnBackendExecute(uintptr_t handle, uintptr_t plan, uintptr_t pack);

/* The classic API: tensors. */

int cudnnCreateTensorDescriptor(uintptr_t *descriptor);
int cudnnDestroyTensorDescriptor(uintptr_t descriptor);
int cudnnSetTensorNdDescriptor(uintptr_t descriptor, int dtype, int rank, const int *shape,
                               const int *strides);
int cudnnTransformTensor(uintptr_t handle, const void *alpha, uintptr_t x_desc, uintptr_t x,
                         const void *beta, uintptr_t y_desc, uintptr_t y);

/* The classic API: convolution. */

enum {
    CUDNN_TENSOR_NCHW = 0,
    CUDNN_TENSOR_NHWC = 1,
    CUDNN_DEFAULT_MATH = 0,
    CUDNN_TENSOR_OP_MATH = 1,
    CUDNN_FMA_MATH = 3,
    CUDNN_DETERMINISTIC = 1,

    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM = 0,
    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM = 1,
    CUDNN_CONVOLUTION_FWD_ALGO_GEMM = 2,
    CUDNN_CONVOLUTION_FWD_ALGO_DIRECT = 3,
    CUDNN_CONVOLUTION_FWD_ALGO_FFT = 4,
    CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING = 5,
    CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD = 6,
    CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED = 7,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 = 0,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 = 1,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT = 2,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING = 3,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD = 4,
    CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED = 5,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 = 0,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 = 1,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT = 2,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3 = 3,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD = 4,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED = 5,
    CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING = 6
};

/* The three passes report their algorithms in records of this one layout. */
typedef struct {
    int algo;
    int status;
    float time;
    size_t memory;
    int determinism;
    int mathType;
    int reserved[3];
} cudnnConvolutionFwdAlgoPerf_t;

int cudnnCreateFilterDescriptor(uintptr_t *descriptor);
int cudnnDestroyFilterDescriptor(uintptr_t descriptor);
int cudnnSetFilterNdDescriptor(uintptr_t descriptor, int dtype, int format, int rank,
                               const int *shape);
int cudnnCreateConvolutionDescriptor(uintptr_t *descriptor);
int cudnnDestroyConvolutionDescriptor(uintptr_t descriptor);
int cudnnSetConvolutionNdDescriptor(uintptr_t descriptor, int rank, const int *padding,
                                    const int *stride, const int *dilation, int mode, int dtype);
int cudnnSetConvolutionGroupCount(uintptr_t descriptor, int groups);
int cudnnSetConvolutionMathType(uintptr_t descriptor, int math);
int cudnnGetConvolutionForwardAlgorithm_v7(
    uintptr_t handle, uintptr_t x_desc, uintptr_t w_desc, uintptr_t conv, uintptr_t y_desc,
    int room, int *count, cudnnConvolutionFwdAlgoPerf_t *found);
int cudnnGetConvolutionBackwardDataAlgorithm_v7(
    uintptr_t handle, uintptr_t w_desc, uintptr_t dy_desc, uintptr_t conv, uintptr_t dx_desc,
    int room, int *count, cudnnConvolutionFwdAlgoPerf_t *found);
int cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    uintptr_t handle, uintptr_t x_desc, uintptr_t dy_desc, uintptr_t conv, uintptr_t dw_desc,
    int room, int *count, cudnnConvolutionFwdAlgoPerf_t *found);
int cudnnGetConvolutionForwardWorkspaceSize(
    uintptr_t handle, uintptr_t x_desc, uintptr_t w_desc, uintptr_t conv, uintptr_t y_desc,
    int algorithm, size_t *bytes);
int cudnnGetConvolutionBackwardDataWorkspaceSize(
    uintptr_t handle, uintptr_t w_desc, uintptr_t dy_desc, uintptr_t conv, uintptr_t dx_desc,
    int algorithm, size_t *bytes);
int cudnnGetConvolutionBackwardFilterWorkspaceSize(
    uintptr_t handle, uintptr_t x_desc, uintptr_t dy_desc, uintptr_t conv, uintptr_t dw_desc,
    int algorithm, size_t *bytes);
int cudnnConvolutionForward(
    uintptr_t handle, const void *alpha, uintptr_t x_desc, uintptr_t x, uintptr_t w_desc,
    uintptr_t w, uintptr_t conv, int algorithm, uintptr_t workspace, size_t workspace_bytes,
    const void *beta, uintptr_t y_desc, uintptr_t y);
int cudnnConvolutionBackwardData(
    uintptr_t handle, const void *alpha, uintptr_t w_desc, uintptr_t w, uintptr_t dy_desc,
    uintptr_t dy, uintptr_t conv, int algorithm, uintptr_t workspace, size_t workspace_bytes,
    const void *beta, uintptr_t dx_desc, uintptr_t dx);
int cudnnConvolutionBackwardFilter(
    uintptr_t handle, const void *alpha, uintptr_t x_desc, uintptr_t x, uintptr_t dy_desc,
    uintptr_t dy, uintptr_t conv, int algorithm, uintptr_t workspace, size_t workspace_bytes,
    const void *beta, uintptr_t dw_desc, uintptr_t dw);
int cudnnConvolutionBackwardBias(uintptr_t handle, const void *alpha, uintptr_t dy_desc,
                                 uintptr_t dy, const void *beta, uintptr_t db_desc, uintptr_t db);

/* The classic API: pooling, activations, softmax, reductions and pointwise operations. */

enum {
    CUDNN_PROPAGATE_NAN = 1,
    CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING = 1,
    CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING = 2,
    CUDNN_POOLING_MAX_DETERMINISTIC = 3,
    CUDNN_ACTIVATION_SIGMOID = 0,
    CUDNN_ACTIVATION_RELU = 1,
    CUDNN_ACTIVATION_TANH = 2,
    CUDNN_ACTIVATION_CLIPPED_RELU = 3,
    CUDNN_ACTIVATION_ELU = 4,
    CUDNN_ACTIVATION_SWISH = 6,
    CUDNN_SOFTMAX_ACCURATE = 1,
    CUDNN_SOFTMAX_LOG = 2,
    CUDNN_SOFTMAX_MODE_CHANNEL = 1,
    CUDNN_REDUCE_TENSOR_ADD = 0,
    CUDNN_REDUCE_TENSOR_MUL = 1,
    CUDNN_REDUCE_TENSOR_MIN = 2,
    CUDNN_REDUCE_TENSOR_MAX = 3,
    CUDNN_REDUCE_TENSOR_AMAX = 4,
    CUDNN_REDUCE_TENSOR_AVG = 5,
    CUDNN_REDUCE_TENSOR_NORM1 = 6,
    CUDNN_REDUCE_TENSOR_NORM2 = 7,
    CUDNN_REDUCE_TENSOR_NO_INDICES = 0,
    CUDNN_32BIT_INDICES = 0,
    CUDNN_OP_TENSOR_ADD = 0,
    CUDNN_OP_TENSOR_MUL = 1,
    CUDNN_OP_TENSOR_MIN = 2,
    CUDNN_OP_TENSOR_MAX = 3,
    CUDNN_OP_TENSOR_SQRT = 4
};

int cudnnCreatePoolingDescriptor(uintptr_t *descriptor);
int cudnnDestroyPoolingDescriptor(uintptr_t descriptor);
int cudnnSetPoolingNdDescriptor(uintptr_t descriptor, int mode, int nan, int rank,
                                const int *window, const int *padding, const int *stride);
int cudnnPoolingForward(uintptr_t handle, uintptr_t pooling, const void *alpha, uintptr_t x_desc,
                        uintptr_t x, const void *beta, uintptr_t y_desc, uintptr_t y);
int cudnnPoolingBackward(uintptr_t handle, uintptr_t pooling, const void *alpha, uintptr_t y_desc,
                         uintptr_t y, uintptr_t dy_desc, uintptr_t dy, uintptr_t x_desc,
                         uintptr_t x, const void *beta, uintptr_t dx_desc, uintptr_t dx);

int cudnnCreateActivationDescriptor(uintptr_t *descriptor);
int cudnnDestroyActivationDescriptor(uintptr_t descriptor);
int cudnnSetActivationDescriptor(uintptr_t descriptor, int mode, int nan, double coef);
int cudnnSetActivationDescriptorSwishBeta(uintptr_t descriptor, double beta);
int cudnnActivationForward(uintptr_t handle, uintptr_t activation, const void *alpha,
                           uintptr_t x_desc, uintptr_t x, const void *beta, uintptr_t y_desc,
                           uintptr_t y);
int cudnnActivationBackward(uintptr_t handle, uintptr_t activation, const void *alpha,
                            uintptr_t y_desc, uintptr_t y, uintptr_t dy_desc, uintptr_t dy,
                            uintptr_t x_desc, uintptr_t x, const void *beta, uintptr_t dx_desc,
                            uintptr_t dx);

int cudnnSoftmaxForward(uintptr_t handle, int algorithm, int mode, const void *alpha,
                        uintptr_t x_desc, uintptr_t x, const void *beta, uintptr_t y_desc,
                        uintptr_t y);
int cudnnSoftmaxBackward(uintptr_t handle, int algorithm, int mode, const void *alpha,
                         uintptr_t y_desc, uintptr_t y, uintptr_t dy_desc, uintptr_t dy,
                         const void *beta, uintptr_t dx_desc, uintptr_t dx);

int cudnnCreateReduceTensorDescriptor(uintptr_t *descriptor);
int cudnnDestroyReduceTensorDescriptor(uintptr_t descriptor);
int cudnnSetReduceTensorDescriptor(uintptr_t descriptor, int op, int dtype, int nan, int indices,
                                   int index_type);
int cudnnGetReductionWorkspaceSize(uintptr_t handle, uintptr_t reduction, uintptr_t x_desc,
                                   uintptr_t y_desc, size_t *bytes);
int cudnnReduceTensor(uintptr_t handle, uintptr_t reduction, uintptr_t indices,
                      size_t index_bytes, uintptr_t workspace, size_t workspace_bytes,
                      const void *alpha, uintptr_t x_desc, uintptr_t x, const void *beta,
                      uintptr_t y_desc, uintptr_t y);

int cudnnCreateOpTensorDescriptor(uintptr_t *descriptor);
int cudnnDestroyOpTensorDescriptor(uintptr_t descriptor);
int cudnnSetOpTensorDescriptor(uintptr_t descriptor, int op, int dtype, int nan);
int cudnnOpTensor(uintptr_t handle, uintptr_t op, const void *a_factor, uintptr_t a_desc,
                  uintptr_t a, const void *b_factor, uintptr_t b_desc, uintptr_t b,
                  const void *beta, uintptr_t c_desc, uintptr_t c);
