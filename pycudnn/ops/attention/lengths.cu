// What cuDNN's attention needs around it where samples have lengths.
//
// The tables are int32 and each `table_step` long: the lengths of the queries and of the keys,
// clamped, and then where each sample starts in each ragged array. A sample of the caller's may be
// `fold` samples to cuDNN, and those up to `capacity` are empty.
//
// cuDNN 9.19 writes nothing for a sample with no keys or no queries, nor past a length in a ragged
// array. The caller is owed zeros there.
//
// Defined by lengths.py: Q_LENGTH and KV_LENGTH, expressions of `sample`; TABLES, how many to write;
// and CLEARED(X), with X(name, word type, whether its rows are keys).

struct Rows {
    int64 heads, words, sample_stride, head_stride, row_stride; // In words.
};

struct Geometry {
    int64 batch, fold, capacity, queries, keys, q_step, kv_step, table_step, blocks_per_sample;
#if TABLES > 2
    int64 strides[TABLES - 2][2]; // Of the caller's samples, and of cuDNN's within one.
#endif
#define X(name, word, by_key) Rows name;
    CLEARED(X)
#undef X
};

inline int2 lengths_of(int64 sample, const Call &call, const Geometry &g)
{
    return make_int2(clamped(Q_LENGTH, g.queries), clamped(KV_LENGTH, g.keys));
}

template <class W> void clear(W *array, const Rows &a, int64 first, int64 end, const Geometry &g)
{
    int64 sample = blockIdx.x / g.blocks_per_sample, each = (end - first) * a.words;
    int64 thread = blockIdx.x % g.blocks_per_sample * THREADS + threadIdx.x;
    for (int64 n = thread; n < a.heads * each; n += g.blocks_per_sample * THREADS) {
        int64 head = n / each, row = first + n % each / a.words;
        array[sample * a.sample_stride + head * a.head_stride + row * a.row_stride + n % a.words] = W();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
#if TABLES
    for (int64 n = int64(blockIdx.x) * THREADS + threadIdx.x; n <= g.capacity; n += int64(gridDim.x) * THREADS) {
        // cuDNN may read an empty sample's query, so that one starts where there is memory.
        bool real = n < g.batch * g.fold;
        int64 sample = real ? n / g.fold : n < g.capacity ? 0 : g.batch, part = real ? n % g.fold : 0;
        int2 lengths = real ? lengths_of(sample, call, g) : make_int2(0, 0);
        call.tables[n] = lengths.x;
        call.tables[g.table_step + n] = lengths.y;
#if TABLES > 2
        for (int t = 2; t < TABLES; t++)
            call.tables[t * g.table_step + n] = sample * g.strides[t - 2][0] + part * g.strides[t - 2][1];
#endif
    }
#endif
    [[maybe_unused]] int2 own = lengths_of(blockIdx.x / g.blocks_per_sample, call, g);
    if (own.x == 0 || own.y == 0)
        own.x = own.y = 0;
#define X(name, word, by_key) \
    clear((word *)call.name, g.name, by_key ? own.y : own.x, by_key ? g.keys : g.queries, g);
    CLEARED(X)
#undef X
}
