// Draws a mask and applies it. problem.py defines the numbers.
//
// The operands are x, the position in C order, the mask and y. Defined by kernel.py: RANK; UNROLL;
// and TAIL.

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs, elements, state_stride;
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

    uint64 key = key_of(call.state, g.state_stride);
    uint64 least = ceil(call.rate * 4294967296.0), step = GAMMA * g.steps[1];
    value_t factor = call.factor;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        if (first + u * THREADS >= index_t(g.packs))
            return;
        uint64 counter = key + GAMMA * (uint64(offsets[u][1]) + 1);
        bool kept[WIDTH];
        value_t values[WIDTH];
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++, counter += step) {
            kept[lane] = mix(counter) >> 32 >= least;
            values[lane] = widen(inputs[u].x.lanes[lane]) * (kept[lane] ? factor : 0);
        }
        int count = TAIL ? counts[u] : WIDTH;
        store<mask_access>(call.mask, offsets[u][2], g.steps[2], count, kept, call);
        store<out_access>(call.out, offsets[u][3], g.steps[3], count, values, call);
    }
}
