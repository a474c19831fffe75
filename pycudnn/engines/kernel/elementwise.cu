// Results from the same position of every input. A thread reads all of its elements before it
// writes any, so an output may be the very same view as an input.
//
// Defined by elementwise.py: RANK; UNROLL, the packs that a thread has in flight; TAIL, whether the
// last pack is short; RESULT, the expression for `out`; and OTHERS(X), with X(name, expression) for
// each further output.

// A value as an array of T would hold it.
template <class T, class V> auto held_as(V value)
{
    T element;
    narrow(element, value);
    return widen(element);
}

struct Others {
#define X(name, expression) decltype(widen(name##_t())) name[WIDTH];
    OTHERS(X)
#undef X
};

inline auto result_of(const Inputs &inputs, int lane, const Call &call, Others &others)
{
    NAME_INPUTS
#define X(name, expression) others.name[lane] = expression;
    OTHERS(X)
#undef X
    return RESULT;
}

inline void write(const Inputs &inputs, const index_t (&offsets)[OPERANDS], const int64 *steps,
                  int count, const Call &call)
{
    Others others;
    decltype(result_of(inputs, 0, call, others)) values[WIDTH];
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        values[lane] = result_of(inputs, lane, call, others);
#define X(name, expression) \
    store<name##_access>(call.name, offsets[name##_operand], steps[name##_operand], count, others.name, call);
    OTHERS(X)
#undef X
    store<out_access>(call.out, offsets[out_operand], steps[out_operand], count, values, call);
}

#ifndef TILE

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs, elements;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    Inputs inputs[UNROLL];
    index_t offsets[UNROLL][OPERANDS] = {};
    int counts[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        index_t pack = first + u * THREADS;
        if (pack < index_t(g.packs)) {
            g.offsets.add_offsets(pack, offsets[u]);
            counts[u] = TAIL && pack + 1 == g.packs ? g.elements % WIDTH : WIDTH;
            inputs[u].read(call, offsets[u], g.steps, counts[u]);
        }
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        if (first + u * THREADS < index_t(g.packs))
            write(inputs[u], offsets[u], g.steps, TAIL ? counts[u] : WIDTH, call);
}

#else

// One input runs fastest along another axis than the output does. A block reads a tile of it
// along its own axis into shared memory, and writes along the output's. WIDTH is 1.
// Also defined: TILE, and STAGED_NAME, STAGED_OPERAND and STAGED_TYPE.

struct Geometry {
    OffsetCalculator<RANK> tiles;
    int64 along[OPERANDS], across[OPERANDS]; // Strides of the output's axis, and of the input's.
    int64 along_size, across_size;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    // The padding spreads a column over the banks.
    __shared__ STAGED_TYPE tile[TILE][TILE + (sizeof(STAGED_TYPE) < 4 ? 4 / sizeof(STAGED_TYPE) : 1)];
    constexpr int ROWS = THREADS / TILE;
    index_t corner[OPERANDS] = {};
    g.tiles.add_offsets(blockIdx.x, corner);
    index_t row = g.tiles.sizes[0].divide(blockIdx.x);
    index_t along = g.along_size - (blockIdx.x - row * g.tiles.sizes[0].value) * TILE;
    index_t across =
        g.across_size - (row - g.tiles.sizes[1].divide(row) * g.tiles.sizes[1].value) * TILE;
    int fast = threadIdx.x % TILE, first = threadIdx.x / TILE;

    const STAGED_TYPE *source =
        call.STAGED_NAME + corner[STAGED_OPERAND] + fast * index_t(g.across[STAGED_OPERAND]);
    STAGED_TYPE held[TILE / ROWS];
#pragma unroll
    for (int i = 0; i < TILE / ROWS; i++)
        if (fast < across && first + i * ROWS < along)
            held[i] = source[(first + i * ROWS) * index_t(g.along[STAGED_OPERAND])];
#pragma unroll
    for (int i = 0; i < TILE / ROWS; i++)
        tile[first + i * ROWS][fast] = held[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < TILE / ROWS; i++) {
        int slow = first + i * ROWS;
        if (fast < along && slow < across) {
            index_t offsets[OPERANDS];
#pragma unroll
            for (int o = 0; o < OPERANDS; o++)
                offsets[o] = corner[o] + fast * index_t(g.along[o]) + slow * index_t(g.across[o]);
            Inputs inputs;
            inputs.read(call, offsets, g.along, 1);
            inputs.STAGED_NAME.lanes[0] = tile[fast][slow];
            write(inputs, offsets, g.along, 1, call);
        }
    }
}

#endif
