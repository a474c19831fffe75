/* cuDNN's matrix products and norms. */

enum {
    CUDNN_BACKEND_MATMUL_DESCRIPTOR = 18,
    CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR = 19,
    CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR = 29,
    CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR = 30,

    CUDNN_TYPE_BOOLEAN = 2,
    CUDNN_TYPE_NORM_MODE = 27,
    CUDNN_TYPE_NORM_FWD_PHASE = 28,

    CUDNN_ATTR_TENSOR_IS_BY_VALUE = 908,
    CUDNN_ATTR_MATMUL_COMP_TYPE = 1500,
    CUDNN_ATTR_OPERATION_MATMUL_ADESC = 1520,
    CUDNN_ATTR_OPERATION_MATMUL_BDESC = 1521,
    CUDNN_ATTR_OPERATION_MATMUL_CDESC = 1522,
    CUDNN_ATTR_OPERATION_MATMUL_DESC = 1523,
    CUDNN_ATTR_OPERATION_NORM_FWD_MODE = 2000,
    CUDNN_ATTR_OPERATION_NORM_FWD_PHASE = 2001,
    CUDNN_ATTR_OPERATION_NORM_FWD_XDESC = 2002,
    CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC = 2003,
    CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC = 2004,
    CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC = 2005,
    CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC = 2006,
    CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC = 2007,
    CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC = 2008,
    CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC = 2009,
    CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC = 2010,
    CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC = 2011,
    CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC = 2012,
    CUDNN_ATTR_OPERATION_NORM_FWD_YDESC = 2013,
    CUDNN_ATTR_OPERATION_NORM_BWD_MODE = 2100,
    CUDNN_ATTR_OPERATION_NORM_BWD_XDESC = 2101,
    CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC = 2102,
    CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC = 2103,
    CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC = 2104,
    CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC = 2105,
    CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC = 2107,
    CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC = 2108,
    CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC = 2109,

    CUDNN_LAYER_NORM = 0,
    CUDNN_BATCH_NORM = 2,
    CUDNN_RMS_NORM = 4,
    CUDNN_NORM_FWD_TRAINING = 1,

    CUDNN_BATCHNORM_SPATIAL = 1,
    CUDNN_BATCHNORM_SPATIAL_PERSISTENT = 2,
    CUDNN_BATCHNORM_OPS_BN = 0,
    CUDNN_LRN_CROSS_CHANNEL_DIM1 = 0
};

int cudnnBatchNormalizationForwardInference(
    uintptr_t handle, int mode, const void *alpha, const void *beta, uintptr_t x_desc, uintptr_t x,
    uintptr_t y_desc, uintptr_t y, uintptr_t channels_desc, uintptr_t scale, uintptr_t bias,
    uintptr_t mean, uintptr_t var, double eps);
int cudnnBatchNormalizationForwardTraining(
    uintptr_t handle, int mode, const void *alpha, const void *beta, uintptr_t x_desc, uintptr_t x,
    uintptr_t y_desc, uintptr_t y, uintptr_t channels_desc, uintptr_t scale, uintptr_t bias,
    double momentum, uintptr_t running_mean, uintptr_t running_var, double eps, uintptr_t mean,
    uintptr_t inverse);
int cudnnBatchNormalizationBackward(
    uintptr_t handle, int mode, const void *dx_alpha, const void *dx_beta, const void *alpha,
    const void *beta, uintptr_t x_desc, uintptr_t x, uintptr_t dy_desc, uintptr_t dy,
    uintptr_t dx_desc, uintptr_t dx, uintptr_t channels_desc, uintptr_t scale, uintptr_t dscale,
    uintptr_t dbias, double eps, uintptr_t mean, uintptr_t inverse);
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    uintptr_t handle, int mode, int ops, uintptr_t activation, uintptr_t x_desc, size_t *bytes);
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    uintptr_t handle, int mode, int ops, uintptr_t x_desc, uintptr_t y_desc, uintptr_t dy_desc,
    uintptr_t dz_desc, uintptr_t dx_desc, uintptr_t channels_desc, uintptr_t activation,
    size_t *bytes);
int cudnnBatchNormalizationBackwardEx(
    uintptr_t handle, int mode, int ops, const void *dx_alpha, const void *dx_beta,
    const void *alpha, const void *beta, uintptr_t x_desc, uintptr_t x, uintptr_t y_desc,
    uintptr_t y, uintptr_t dy_desc, uintptr_t dy, uintptr_t dz_desc, uintptr_t dz,
    uintptr_t dx_desc, uintptr_t dx, uintptr_t channels_desc, uintptr_t scale, uintptr_t bias,
    uintptr_t dscale, uintptr_t dbias, double eps, uintptr_t mean, uintptr_t inverse,
    uintptr_t activation, uintptr_t workspace, size_t workspace_bytes, uintptr_t reserve,
    size_t reserve_bytes);

int cudnnCreateLRNDescriptor(uintptr_t *descriptor);
int cudnnDestroyLRNDescriptor(uintptr_t descriptor);
int cudnnSetLRNDescriptor(uintptr_t descriptor, unsigned size, double coef, double power,
                          double offset);
int cudnnLRNCrossChannelForward(
    uintptr_t handle, uintptr_t lrn, int mode, const void *alpha, uintptr_t x_desc, uintptr_t x,
    const void *beta, uintptr_t y_desc, uintptr_t y);
int cudnnLRNCrossChannelBackward(
    uintptr_t handle, uintptr_t lrn, int mode, const void *alpha, uintptr_t y_desc, uintptr_t y,
    uintptr_t dy_desc, uintptr_t dy, uintptr_t x_desc, uintptr_t x, const void *beta,
    uintptr_t dx_desc, uintptr_t dx);
