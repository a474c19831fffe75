/* cuDNN's recurrent layers, CTC loss and spatial transformer. */

enum {
    CUDNN_RNN_ALGO_STANDARD = 0,
    CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H = 3,
    CUDNN_FWD_MODE_INFERENCE = 0,
    CUDNN_FWD_MODE_TRAINING = 1,
    CUDNN_RNN_RELU = 0,
    CUDNN_RNN_TANH = 1,
    CUDNN_LSTM = 2,
    CUDNN_GRU = 3,
    CUDNN_RNN_NO_BIAS = 0,
    CUDNN_RNN_DOUBLE_BIAS = 2,
    CUDNN_UNIDIRECTIONAL = 0,
    CUDNN_BIDIRECTIONAL = 1,
    CUDNN_LINEAR_INPUT = 0,
    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED = 0,
    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED = 1,
    CUDNN_RNN_PADDED_IO_DISABLED = 0,
    CUDNN_RNN_PADDED_IO_ENABLED = 1,
    CUDNN_WGRAD_MODE_ADD = 0,

    CUDNN_LOSS_NORMALIZATION_SOFTMAX = 1,
    CUDNN_CTC_ZERO_OOB_GRADIENTS = 0,
    CUDNN_CTC_LOSS_ALGO_DETERMINISTIC = 0,

    CUDNN_SAMPLER_BILINEAR = 0
};

int cudnnCreateDropoutDescriptor(uintptr_t *descriptor);
int cudnnDestroyDropoutDescriptor(uintptr_t descriptor);
int cudnnDropoutGetStatesSize(uintptr_t handle, size_t *bytes);
int cudnnSetDropoutDescriptor(uintptr_t descriptor, uintptr_t handle, float rate, uintptr_t state,
                              size_t state_bytes, unsigned long long seed);
int cudnnRestoreDropoutDescriptor(uintptr_t descriptor, uintptr_t handle, float rate,
                                  uintptr_t state, size_t state_bytes, unsigned long long seed);

int cudnnCreateRNNDescriptor(uintptr_t *descriptor);
int cudnnDestroyRNNDescriptor(uintptr_t descriptor);
int cudnnSetRNNDescriptor_v8(
    uintptr_t descriptor, int algorithm, int cell, int biases, int directions, int input_mode,
    int dtype, int compute_type, int math, int32_t inputs, int32_t hidden, int32_t projected,
    int32_t layers, uintptr_t dropout, uint32_t flags);
int cudnnCreateRNNDataDescriptor(uintptr_t *descriptor);
int cudnnDestroyRNNDataDescriptor(uintptr_t descriptor);
int cudnnSetRNNDataDescriptor(uintptr_t descriptor, int dtype, int layout, int steps, int batch,
                              int width, const int *lengths, void *fill);
int cudnnGetRNNTempSpaceSizes(uintptr_t handle, uintptr_t rnn, int mode, uintptr_t x_desc,
                              size_t *workspace_bytes, size_t *reserve_bytes);
int cudnnGetRNNWeightSpaceSize(uintptr_t handle, uintptr_t rnn, size_t *bytes);
int cudnnGetRNNWeightParams(
    uintptr_t handle, uintptr_t rnn, int32_t row, size_t w_bytes, uintptr_t w, int32_t part,
    uintptr_t matrix_desc, uintptr_t *matrix, uintptr_t bias_desc, uintptr_t *bias);
int cudnnRNNForward(
    uintptr_t handle, uintptr_t rnn, int mode, uintptr_t lengths, uintptr_t x_desc, uintptr_t x,
    uintptr_t y_desc, uintptr_t y, uintptr_t h_desc, uintptr_t h0, uintptr_t h, uintptr_t c_desc,
    uintptr_t c0, uintptr_t c, size_t w_bytes, uintptr_t w, size_t workspace_bytes,
    uintptr_t workspace, size_t reserve_bytes, uintptr_t reserve);
int cudnnRNNBackwardData_v8(
    uintptr_t handle, uintptr_t rnn, uintptr_t lengths, uintptr_t y_desc, uintptr_t y, uintptr_t dy,
    uintptr_t x_desc, uintptr_t dx, uintptr_t h_desc, uintptr_t h0, uintptr_t dh, uintptr_t dh0,
    uintptr_t c_desc, uintptr_t c0, uintptr_t dc, uintptr_t dc0, size_t w_bytes, uintptr_t w,
    size_t workspace_bytes, uintptr_t workspace, size_t reserve_bytes, uintptr_t reserve);
int cudnnRNNBackwardWeights_v8(
    uintptr_t handle, uintptr_t rnn, int mode, uintptr_t lengths, uintptr_t x_desc, uintptr_t x,
    uintptr_t h_desc, uintptr_t h0, uintptr_t y_desc, uintptr_t y, size_t w_bytes, uintptr_t dw,
    size_t workspace_bytes, uintptr_t workspace, size_t reserve_bytes, uintptr_t reserve);

int cudnnCreateCTCLossDescriptor(uintptr_t *descriptor);
int cudnnDestroyCTCLossDescriptor(uintptr_t descriptor);
int cudnnSetCTCLossDescriptor_v9(uintptr_t descriptor, int compute_type, int normalisation,
                                 int gradient_mode, int longest_label);
int cudnnGetCTCLossWorkspaceSize(
    uintptr_t handle, uintptr_t x_desc, uintptr_t dx_desc, const int *labels,
    const int *label_lengths, const int *lengths, int algorithm, uintptr_t ctc, size_t *bytes);
int cudnnCTCLoss(
    uintptr_t handle, uintptr_t x_desc, uintptr_t x, const int *labels, const int *label_lengths,
    const int *lengths, uintptr_t loss, uintptr_t dx_desc, uintptr_t dx, int algorithm,
    uintptr_t ctc, uintptr_t workspace, size_t workspace_bytes);
int cudnnSetTensor(uintptr_t handle, uintptr_t y_desc, uintptr_t y, const void *value);

int cudnnCreateSpatialTransformerDescriptor(uintptr_t *descriptor);
int cudnnDestroySpatialTransformerDescriptor(uintptr_t descriptor);
int cudnnSetSpatialTransformerNdDescriptor(uintptr_t descriptor, int sampler, int dtype, int rank,
                                           const int *shape);
int cudnnSpatialTfGridGeneratorForward(uintptr_t handle, uintptr_t transformer, uintptr_t theta,
                                       uintptr_t grid);
int cudnnSpatialTfGridGeneratorBackward(uintptr_t handle, uintptr_t transformer, uintptr_t dgrid,
                                        uintptr_t dtheta);
int cudnnSpatialTfSamplerForward(
    uintptr_t handle, uintptr_t transformer, const void *alpha, uintptr_t x_desc, uintptr_t x,
    uintptr_t grid, const void *beta, uintptr_t y_desc, uintptr_t y);
int cudnnSpatialTfSamplerBackward(
    uintptr_t handle, uintptr_t transformer, const void *alpha, uintptr_t x_desc, uintptr_t x,
    const void *beta, uintptr_t dx_desc, uintptr_t dx, const void *dgrid_alpha, uintptr_t dy_desc,
    uintptr_t dy, uintptr_t grid, const void *dgrid_beta, uintptr_t dgrid);
