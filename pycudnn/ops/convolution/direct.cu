// Convolution and its gradients by their definition, with a thread for each element of the result.
// The operands are x, w and y, with three spatial axes, and one of them is the result.
//
// Defined by kernel.py: DIRECTION; RESULT, that operand; SUM, the type of products and sums; and
// REPAIR, with which it computes only the elements of an existing result that are not finite.

enum Direction { FORWARD, BACKWARD_DATA, BACKWARD_FILTER };

struct Array {
    int64 sizes[5], strides[5];
};

struct Geometry {
    Array x, w, y;
    int64 stride[3], before[3], dilation[3];
    int64 flip, group_outputs;
    Divisor sizes[5]; // The result's axes from the fastest, and below, which axis each is.
    int64 axes[5];
    int64 count;
};

inline auto element(const x_t *base, const Array &array, const int64 (&at)[5])
{
    int64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < 5; axis++)
        offset += at[axis] * array.strides[axis];
    return widen(base[offset]);
}

// The sum for the element `own`. The outer loop is over a channel or the batch, and the inner
// ones over the taps or, for the filter gradient, the positions of y.
__noinline__ value_t total(const Call &call, const Geometry &g, const int64 (&own)[5])
{
    const int64 *extent = (DIRECTION == BACKWARD_FILTER ? g.y : g.w).sizes + 2;
    int64 inputs = g.w.sizes[1], i[3];
    int64 outer = DIRECTION == FORWARD ? inputs : DIRECTION == BACKWARD_DATA ? g.group_outputs : g.y.sizes[0];
    SUM sum = 0;
    for (int64 o = 0; o < outer && sum == sum; o++)
        for (i[0] = 0; i[0] < extent[0]; i[0]++)
            for (i[1] = 0; i[1] < extent[1]; i[1]++)
                for (i[2] = 0; i[2] < extent[2]; i[2]++) {
                    int64 n = DIRECTION == BACKWARD_FILTER ? o : own[0];
                    int64 k = DIRECTION == BACKWARD_DATA ? own[1] / inputs * outer + o
                                                         : own[DIRECTION == FORWARD];
                    int64 c = DIRECTION == FORWARD ? o : own[1] % inputs;
                    int64 x[5] = {n, k / g.group_outputs * inputs + c}, w[5] = {k, c}, y[5] = {n, k};
                    bool inside = true;
#pragma unroll
                    for (int a = 0; a < 3; a++) {
                        w[2 + a] = DIRECTION == BACKWARD_FILTER ? own[2 + a] : i[a];
                        int64 tap = g.flip ? g.w.sizes[2 + a] - 1 - w[2 + a] : w[2 + a];
                        int64 shift = tap * g.dilation[a] - g.before[a];
                        y[2 + a] = DIRECTION == FORWARD         ? own[2 + a]
                                   : DIRECTION == BACKWARD_DATA ? (own[2 + a] - shift) / g.stride[a]
                                                                : i[a];
                        x[2 + a] = y[2 + a] * g.stride[a] + shift;
                        inside &= DIRECTION == BACKWARD_DATA
                                      ? x[2 + a] == own[2 + a] && uint64(y[2 + a]) < g.y.sizes[2 + a]
                                      : uint64(x[2 + a]) < g.x.sizes[2 + a];
                    }
                    if (DIRECTION == BACKWARD_DATA && !inside)
                        continue;
                    // Padding is zeros, which an infinite factor turns into NaN.
                    SUM a = DIRECTION == BACKWARD_DATA ? element(call.w, g.w, w)
                            : inside                   ? element(call.x, g.x, x)
                                                       : 0;
                    sum += a * (DIRECTION == FORWARD ? element(call.w, g.w, w) : element(call.y, g.y, y));
                }
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ Call call, const __grid_constant__ Geometry g)
{
    x_t *result = call.RESULT; // It is dense.
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    uint32 wanted = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        index_t place = first + u * THREADS;
        // cuDNN 9.19's Winograd kernels turn a NaN into the last finite float32.
        if (place < g.count && !(REPAIR && fabs(1.0f * widen(result[place])) < 3.4e38f))
            wanted |= 1 << u;
    }
    for (index_t place = first; wanted; wanted >>= 1, place += THREADS) {
        if (!(wanted & 1))
            continue;
        int64 own[5];
        index_t rest = place;
        for (int i = 0; i < 5; i++) {
            index_t next = g.sizes[i].divide(rest);
            own[g.axes[i]] = rest - next * g.sizes[i].value;
            rest = next;
        }
        narrow(result[place], total(call, g, own));
    }
}
