/* The part of cuBLASLt that pycudnn calls. */

enum {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_R_8I = 3,
    CUDA_R_32I = 10,
    CUDA_R_16BF = 14,
    CUDA_R_8F_E4M3 = 28,
    CUDA_R_8F_E5M2 = 29,
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32I = 72,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
    CUBLASLT_MATMUL_DESC_TRANSA = 3,
    CUBLASLT_MATMUL_DESC_TRANSB = 4,
    CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
    CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
    CUBLASLT_MATMUL_DESC_A_SCALE_POINTER = 17,
    CUBLASLT_MATMUL_DESC_B_SCALE_POINTER = 18,
    CUBLASLT_MATMUL_DESC_A_SCALE_MODE = 31,
    CUBLASLT_MATMUL_DESC_B_SCALE_MODE = 32,
    CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F = 3,
    CUBLASLT_EPILOGUE_RELU = 2,
    CUBLASLT_EPILOGUE_BIAS = 4,
    CUBLASLT_EPILOGUE_RELU_BIAS = 6,
    CUBLASLT_EPILOGUE_GELU = 32,
    CUBLASLT_EPILOGUE_GELU_BIAS = 36,
    CUBLASLT_ALGO_CONFIG_ID = 0,
    CUBLASLT_ALGO_CONFIG_TILE_ID = 1,
    CUBLASLT_ALGO_CONFIG_SPLITK_NUM = 2,
    CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME = 3,
    CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION = 5,
    CUBLASLT_ALGO_CONFIG_STAGES_ID = 6,
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
    CUBLASLT_REDUCTION_SCHEME_NONE = 0,
    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2
};

typedef struct {
    uint64_t algo[8];
    size_t workspaceSize;
    int state;
    float wavesCount;
    int reserved[4];
} cublasLtMatmulHeuristicResult_t;

size_t cublasLtGetVersion(void);
const char *cublasLtGetStatusName(int status);
int cublasLtCreate(uintptr_t *handle);
int cublasLtDestroy(uintptr_t handle);
int cublasLtMatrixLayoutCreate(uintptr_t *layout, int dtype, uint64_t rows, uint64_t columns,
                               int64_t leading);
int cublasLtMatrixLayoutDestroy(uintptr_t layout);
int cublasLtMatrixLayoutSetAttribute(uintptr_t layout, int name, const void *value, size_t bytes);
int cublasLtMatmulDescCreate(uintptr_t *product, int compute, int scale_type);
int cublasLtMatmulDescDestroy(uintptr_t product);
int cublasLtMatmulDescSetAttribute(uintptr_t product, int name, const void *value, size_t bytes);
int cublasLtMatmulPreferenceCreate(uintptr_t *preference);
int cublasLtMatmulPreferenceDestroy(uintptr_t preference);
int cublasLtMatmulPreferenceSetAttribute(uintptr_t preference, int name, const void *value,
                                         size_t bytes);
int cublasLtMatmulAlgoGetHeuristic(
    uintptr_t handle, uintptr_t product, uintptr_t a_layout, uintptr_t b_layout, uintptr_t c_layout,
    uintptr_t d_layout, uintptr_t preference, int room, cublasLtMatmulHeuristicResult_t *found,
    int *count);
int cublasLtMatmulAlgoConfigGetAttribute(const void *algorithm, int name, void *value, size_t bytes,
                                         size_t *written);
int cublasLtMatmul(
    uintptr_t handle, uintptr_t product, const void *alpha, uintptr_t a, uintptr_t a_layout,
    uintptr_t b, uintptr_t b_layout, const void *beta, uintptr_t c, uintptr_t c_layout, uintptr_t d,
    uintptr_t d_layout, const void *algorithm, uintptr_t workspace, size_t workspace_bytes,
    uintptr_t stream);
