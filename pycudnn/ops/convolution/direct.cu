// Convolution and its gradients by their definition, with a thread for each element of the result.
// The sums of a filter gradient are few and long, so a block shares each of them.
// The operands are x, w and y, with three spatial axes, and one of them is the result.
//
// Defined by kernel.py: DIRECTION; RESULT, that operand; SUM, the type of products and sums; and
// REPAIR, with which it computes only the elements of an existing result that are not finite.
// With ZEROS it computes those that are 0 instead, as lost_infinity.py describes.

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
    Divisor summed[3]; // The spatial axes that a sum goes over.
    int64 count, terms;
};

inline auto element(const x_t *base, const Array &array, const int64 (&at)[5])
{
    int64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < 5; axis++)
        offset += at[axis] * array.strides[axis];
    return widen(base[offset]);
}

// One term of the sum for the element `own`. `o` is a channel or a sample, and `i` a tap or, for the
// filter gradient, a position of y.
inline SUM term(const Call &call, const Geometry &g, const int64 (&own)[5], int64 o, const int64 (&i)[3])
{
    const int64 inputs = g.w.sizes[1];
    int64 n = DIRECTION == BACKWARD_FILTER ? o : own[0];
    int64 k = DIRECTION == BACKWARD_DATA ? own[1] / inputs * g.group_outputs + o : own[DIRECTION == FORWARD];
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
        inside &= DIRECTION == BACKWARD_DATA ? x[2 + a] == own[2 + a] && uint64(y[2 + a]) < g.y.sizes[2 + a]
                                             : uint64(x[2 + a]) < g.x.sizes[2 + a];
    }
    if (DIRECTION == BACKWARD_DATA && !inside)
        return 0;
    // Padding is zeros, which an infinite factor turns into NaN.
    SUM a = DIRECTION == BACKWARD_DATA ? element(call.w, g.w, w) : inside ? element(call.x, g.x, x) : 0;
    return a * (DIRECTION == FORWARD ? element(call.w, g.w, w) : element(call.y, g.y, y));
}

// For the element at a place in the result, the sum of every `step`th term from `first` until `stop`.
// It ends early once it is NaN.
__noinline__ SUM total(const Call &call, const Geometry &g, index_t place, index_t first, index_t step, index_t stop)
{
    int64 own[5];
    for (int axis = 0; axis < 5; axis++) {
        index_t next = g.sizes[axis].divide(place);
        own[g.axes[axis]] = place - next * g.sizes[axis].value;
        place = next;
    }
    const int64 own_copy[5] = {own[0], own[1], own[2], own[3], own[4]}; // In registers.
    SUM sum = 0;
    for (index_t at = first; at < stop && sum == sum;)
#pragma unroll
        for (int u = 0; u < 4; u++, at += step) {
            index_t rest = min(at, stop - 1);
            int64 i[3];
#pragma unroll
            for (int a = 2; a >= 0; a--) {
                index_t next = g.summed[a].divide(rest);
                i[a] = rest - next * index_t(g.summed[a].value);
                rest = next;
            }
            const SUM value = term(call, g, own_copy, rest, i);
            sum += at < stop ? value : 0;
        }
    return sum;
}

// cuDNN 9.19's Winograd kernels turn a NaN into the last finite float32.
inline bool is_wanted(const x_t *result, index_t place, const Geometry &g)
{
    if (ZEROS)
        return place < g.count && widen(result[place]) == 0;
    return place < g.count && !(REPAIR && fabs(1.0f * widen(result[place])) < 3.4e38f);
}

inline void by_threads(const Call &call, const Geometry &g, x_t *result)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    uint32 wanted = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        wanted |= is_wanted(result, first + u * THREADS, g) << u;
    for (index_t place = first; wanted; wanted >>= 1, place += THREADS)
        if (wanted & 1)
            narrow(result[place], value_t(total(call, g, place, 0, 1, g.terms)));
}

inline void by_blocks(const Call &call, const Geometry &g, x_t *result)
{
    // A NaN spoils a run of neighbours, so a block takes only 8 of a run, one sector.
    auto place_of = [](int slot) { return (slot / 8 * index_t(gridDim.x) + blockIdx.x) * 8 + slot % 8; };
    uint32 wanted = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        wanted |= is_wanted(result, place_of(u * THREADS + threadIdx.x), g) << u;
    if (!__syncthreads_or(wanted))
        return;

    __shared__ int queue[UNROLL * THREADS], queued;
    __shared__ SUM sums[THREADS / 32];
    if (threadIdx.x == 0)
        queued = 0;
    __syncthreads();
    for (int slot = threadIdx.x; wanted; wanted >>= 1, slot += THREADS) {
        if (!(wanted & 1))
            continue;
        // Where an operand is full of NaN, a few terms tell. These do not all fall on the padding.
        const SUM some = total(call, g, place_of(slot), g.terms / 17, g.terms * 2 / 17 + 1, g.terms);
        if (some != some)
            narrow(result[place_of(slot)], value_t(some));
        else
            queue[atomicAdd(&queued, 1)] = slot;
    }
    __syncthreads();
    for (int i = 0; i < queued; i++) {
        SUM sum = total(call, g, place_of(queue[i]), threadIdx.x, THREADS, g.terms);
        for (int distance = 16; distance; distance /= 2)
            sum += __shfl_xor_sync(~0u, sum, distance);
        if (threadIdx.x % 32 == 0)
            sums[threadIdx.x / 32] = sum;
        __syncthreads();
        if (threadIdx.x == 0) {
            for (int warp = 1; warp < THREADS / 32; warp++)
                sum += sums[warp];
            narrow(result[place_of(queue[i])], value_t(sum));
        }
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ Call call, const __grid_constant__ Geometry g)
{
    x_t *result = call.RESULT; // It is dense.
#if ZEROS
    bool may_overflow = false; // The limit leaves room for the rounding of the sums.
    for (int filter = threadIdx.x; filter < g.w.sizes[0]; filter += THREADS)
        may_overflow |= !(*call.peak * call.sums[filter] < 65000);
    if (!__syncthreads_or(may_overflow))
        return;
#endif
    if constexpr (DIRECTION == BACKWARD_FILTER)
        by_blocks(call, g, result);
    else
        by_threads(call, g, result);
}
