// Normal numbers, by Box and Muller's method. problem.py defines them.
//
// The operands are the position in C order and the result. Defined by kernel.py: RANK and TAIL.

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs, elements, state_stride;
};

inline value_t normal(uint64 word)
{
    constexpr value_t UNIT = 0x1p-32, HALF = 0.5;
    uint32 high = word >> 32;
    // Near 1, float32 keeps too few of the bits that the logarithm depends on.
    value_t logarithm =
        high >> 28 == 15 ? log1p(-(~high + HALF) * UNIT) : log((high + HALF) * UNIT);
    return sqrt(-2 * logarithm) * cospi(int32(word) * (2 * UNIT));
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t pack = index_t(blockIdx.x) * THREADS + threadIdx.x, offsets[OPERANDS] = {};
    if (pack >= index_t(g.packs))
        return;
    g.offsets.add_offsets(pack, offsets);
    uint64 key = key_of(call.state, g.state_stride);
    value_t mean = call.mean, deviation = call.std, values[WIDTH];
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) {
        uint64 word = word_at(key, offsets[0] + lane * g.steps[0]);
        values[lane] = scaled(mean + deviation * normal(word), call);
    }
    int count = TAIL && pack + 1 == g.packs ? g.elements % WIDTH : WIDTH;
    store<out_access>(call.out, offsets[1], g.steps[1], count, values, call);
}
