// Copies up to SLOTS arrays into their parts of the result. Each has one row of the grid of blocks.
//
// The call's first members are the addresses of the arrays. Defined by concatenation.py: SLOTS;
// UNROLL; RANK, with the fastest axis first; and JOINED, the axis on which the arrays differ.

struct Part {
    int64 length, start; // On the joined axis.
    int64 strides[RANK];
};

struct Geometry {
    Divisor sizes[RANK];
    int64 strides[RANK], cross_section;
    Part parts[SLOTS];
};

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL(const __grid_constant__ Call call, const __grid_constant__ Geometry g)
{
    const Part &part = g.parts[blockIdx.y];
    const array0_t *array = ((const array0_t *const *)&call)[blockIdx.y];
    const index_t length = part.length, size = length * index_t(g.cross_section);
    const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    if (first >= size)
        return;
    array0_t read[UNROLL];
    index_t targets[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        // Past the end a thread reads the last element again, so no branch holds the loads apart.
        index_t position = min(first + u * THREADS, size - 1), offset = 0;
        targets[u] = index_t(part.start) * index_t(g.strides[JOINED]);
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) {
            index_t rest = axis + 1 == RANK ? 0
                           : axis == JOINED ? index_t(uint32(position) / uint32(length))
                                            : g.sizes[axis].divide(position);
            index_t index = position - rest * (axis == JOINED ? length : index_t(g.sizes[axis].value));
            offset += index * index_t(part.strides[axis]);
            targets[u] += index * index_t(g.strides[axis]);
            position = rest;
        }
        read[u] = array[offset];
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        decltype(scaled(widen(read[u]), call)) values[1] = {scaled(widen(read[u]), call)};
        if (first + u * THREADS < size)
            store<VECTOR>(call.out, targets[u], 0, 1, values, call);
    }
}
