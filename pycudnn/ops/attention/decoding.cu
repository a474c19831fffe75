// Attention for one query, a block for each head. Such a call is all latency when its heads are few
// and its keys not many, and cuDNN's takes two or three launches where this takes one.
//
// LANES threads share a key, each with one vector of k and of v. A thread keeps a running softmax
// over its keys, with UNROLL of them in flight, and the block merges those at the end.
//
// Defined by decoding.py: K_LANES and V_LANES, the vectors of a head; LANES; UNROLL; EXP; and as
// expressions of `sample`, `head` and `key`, Q_LENGTH, KV_LENGTH, SEEN and BIAS.

struct Strides {
    int64 sample, head, key;
};

struct Geometry {
    Strides q, k, v, out, mask, bias, q_lengths, kv_lengths;
    Divisor group;
    int64 keys, before, after, bottom_right;
};

#define AT(name) call.name[sample * g.name.sample + head * g.name.head + key * g.name.key]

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
    constexpr int WARPS = THREADS / 32, KEYS = 32 / LANES, COLUMNS = LANES * WIDTH;
    __shared__ value_t peaks[WARPS], sums[WARPS], parts[WARPS][COLUMNS];
    const auto plus = [](value_t a, value_t b) { return a + b; };
    const auto greater = [](value_t a, value_t b) { return fmax(a, b); };
    const int lane = threadIdx.x % LANES, warp = threadIdx.x / 32, slot = threadIdx.x % 32 / LANES;
    const int sample = blockIdx.y, head = blockIdx.x, key_head = g.group.divide(head), key = 0;
    // A lane past the end of a head reads its last vector again, and that counts for nothing.
    const int k_column = min(lane, K_LANES - 1) * WIDTH, v_column = min(lane, V_LANES - 1) * WIDTH;
    const k_t *k = call.k + sample * g.k.sample + key_head * g.k.head + k_column;
    const v_t *v = call.v + sample * g.v.sample + key_head * g.v.head + v_column;
    const Pack<q_t> q = load<VECTOR>(&AT(q), k_column, 1, WIDTH);
    const value_t scale = call.scale;

    const int length = clamped(Q_LENGTH, 1) ? clamped(KV_LENGTH, g.keys) : 0;
    const int diagonal = g.bottom_right ? length - 1 : 0;
    const int first = max(diagonal - int(g.before), 0), end = min(diagonal + int(g.after) + 1, length);

    value_t peak = LOWEST, sum = 0, y[WIDTH] = {};
#pragma unroll 1
    for (int start = first + warp * KEYS * UNROLL; start < end; start += WARPS * KEYS * UNROLL) {
        Pack<k_t> keys[UNROLL];
        Pack<v_t> values[UNROLL];
        value_t scores[UNROLL], old_peak = peak;
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const int key = min(start + u * KEYS + slot, end - 1);
            keys[u] = load<VECTOR>(k, key * index_t(g.k.key), 1, WIDTH);
            values[u] = load<VECTOR>(v, key * index_t(g.v.key), 1, WIDTH);
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const int key = start + u * KEYS + slot;
            value_t product = 0;
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                product += widen(q.lanes[i]) * widen(keys[u].lanes[i]);
            product = across(lane < K_LANES ? product : 0, 1, LANES, plus) * scale;
            scores[u] = key < end && SEEN ? product + BIAS : value_t(-INFINITY);
            peak = fmax(peak, scores[u]);
        }
        const value_t ratio = EXP(old_peak - peak);
        sum *= ratio;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            y[i] *= ratio;
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const value_t weight = EXP(scores[u] - peak);
            sum += weight;
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                y[i] += weight * widen(values[u].lanes[i]);
        }
    }

    peaks[warp] = across(peak, LANES, 32, greater);
    __syncthreads();
    const value_t ratio = EXP(peak - across(peaks[threadIdx.x % WARPS], 1, WARPS, greater));
    sums[warp] = across(sum * ratio, LANES, 32, plus);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        parts[warp][lane * WIDTH + i] = across(y[i] * ratio, LANES, 32, plus);
    __syncthreads();
    if (threadIdx.x < V_LANES * WIDTH) {
        value_t total = 0, weighted = 0;
#pragma unroll
        for (int each = 0; each < WARPS; each++) {
            total += sums[each];
            weighted += parts[each][threadIdx.x];
        }
        narrow((&AT(out))[threadIdx.x * g.out.key], total == 0 ? 0 : weighted / total);
    }
}
