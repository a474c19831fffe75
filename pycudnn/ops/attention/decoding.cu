// Attention for one query, a block for each head. Such a call is all latency when its heads are few
// and its keys not many, and cuDNN's takes two or three launches where this takes one.
//
// LANES threads share a key, each with one vector of k and of v. A thread keeps a running softmax
// over its keys, with UNROLL of them in flight, and the block merges those at the end.
//
// Defined by decoding.py: LANES; UNROLL; and as expressions of `sample`, `head` and `key`,
// Q_LENGTH, KV_LENGTH, SEEN and BIAS.

struct Strides {
    int64 sample, head, key;
};

struct Geometry {
    Strides q, k, v, out, mask, bias, q_lengths, kv_lengths;
    int64 heads, group, keys, k_lanes, v_lanes, before, after, bottom_right;
};

#define AT(name) call.name[sample * g.name.sample + head * g.name.head + key * g.name.key]

template <class T> Pack<T> vector(const T &first, bool exists)
{
    return exists ? load<VECTOR>(&first, 0, 1, WIDTH) : Pack<T>{};
}

// Combines the values of the lanes whose numbers differ in the bits from `low` up to `high`.
template <class Combine> value_t across(value_t value, int low, int high, Combine combine)
{
#pragma unroll
    for (int distance = low; distance < high; distance *= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    return value;
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    constexpr int WARPS = THREADS / 32, KEYS = THREADS / LANES, COLUMNS = LANES * WIDTH;
    __shared__ value_t peaks[WARPS], sums[WARPS], parts[WARPS][COLUMNS];
    const auto plus = [](value_t a, value_t b) { return a + b; };
    const auto greater = [](value_t a, value_t b) { return fmax(a, b); };
    const int lane = threadIdx.x % LANES, warp = threadIdx.x / 32, column = lane * WIDTH;
    const int sample = blockIdx.x / int(g.heads), head = blockIdx.x % int(g.heads), key = 0;
    const int key_head = head / int(g.group);
    const k_t *k = call.k + sample * g.k.sample + key_head * g.k.head + column;
    const v_t *v = call.v + sample * g.v.sample + key_head * g.v.head + column;
    const Pack<q_t> q = vector((&AT(q))[column], lane < g.k_lanes);

    const int length = clamped(Q_LENGTH, 1) ? clamped(KV_LENGTH, g.keys) : 0;
    const int diagonal = g.bottom_right ? length - 1 : 0;
    const int first = max(diagonal - int(g.before), 0), end = min(diagonal + int(g.after) + 1, length);

    value_t peak = LOWEST, sum = 0, y[WIDTH] = {};
    for (int start = first; start < end; start += KEYS * UNROLL) {
        Pack<k_t> keys[UNROLL];
        Pack<v_t> values[UNROLL];
        value_t scores[UNROLL], old_peak = peak;
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const int key = start + u * KEYS + threadIdx.x / LANES;
            keys[u] = vector(k[key * g.k.key], key < end && lane < g.k_lanes);
            values[u] = vector(v[key * g.v.key], key < end && lane < g.v_lanes);
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const int key = start + u * KEYS + threadIdx.x / LANES;
            value_t product = 0;
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                product += widen(q.lanes[i]) * widen(keys[u].lanes[i]);
            product = across(product, 1, LANES, plus) * value_t(call.scale);
            scores[u] = key < end && SEEN ? product + BIAS : value_t(-INFINITY);
            peak = fmax(peak, scores[u]);
        }
        const value_t ratio = exp(old_peak - peak);
        sum *= ratio;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            y[i] *= ratio;
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const value_t weight = exp(scores[u] - peak);
            sum += weight;
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                y[i] += weight * widen(values[u].lanes[i]);
        }
    }

    peaks[warp] = across(peak, LANES, 32, greater);
    __syncthreads();
    const value_t ratio = exp(peak - across(peaks[threadIdx.x % WARPS], 1, WARPS, greater));
    sums[warp] = across(sum * ratio, LANES, 32, plus);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        parts[warp][column + i] = across(y[i] * ratio, LANES, 32, plus);
    __syncthreads();
    if (threadIdx.x < g.v_lanes * WIDTH) {
        value_t total = 0, weighted = 0;
#pragma unroll
        for (int each = 0; each < WARPS; each++) {
            total += sums[each];
            weighted += parts[each][threadIdx.x];
        }
        narrow((&AT(out))[threadIdx.x * g.out.key], total == 0 ? 0 : weighted / total);
    }
}
