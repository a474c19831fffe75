// Cubic or antialiased resize along one axis, or its gradient, from the tables of weights.cu.
//
// The operands are as in remap.cu, and no pack runs along the axis. A result sums its terms in a
// fixed order: a window of x, or the places of dy that read an element. Defined by
// resampling_kernel.py: BACKWARD; RANK; and IN_SHARES, which deals those terms out to several threads.

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs;
    int64 stride; // Of the axis, in the input.
    int64 taps, place_stride, tap_stride, shares;
};

constexpr int OUT = OPERANDS - 1;

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t pack = index_t(blockIdx.x) * THREADS + threadIdx.x, offsets[OPERANDS] = {};
    if (pack >= index_t(g.packs))
        return;
    g.offsets.add_offsets(pack, offsets);
    int own = offsets[1], share = IN_SHARES ? offsets[OUT - 1] : 0, shares = IN_SHARES ? g.shares : 1;
    int start = BACKWARD ? call.readers[2 * own] : call.firsts[own];
    int stop = BACKWARD ? call.readers[2 * own + 1] : start + int(g.taps);

    Pack<value_t> sum = {};
#pragma unroll 4
    for (int term = start + share; term < stop; term += shares) {
        int place = BACKWARD ? term : own, tap = BACKWARD ? own - call.firsts[term] : term - start;
        value_t weight = call.weights[place * int(g.place_stride) + tap * int(g.tap_stride)];
        index_t offset = offsets[0] + term * index_t(g.stride);
        Pack<given_t> read = load<given_access>(call.given, offset, g.steps[0], WIDTH);
        // A weight of 0 must not turn an infinite neighbour into NaN.
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            sum.lanes[lane] += weight * (weight == 0 ? 0 : value_t(widen(read.lanes[lane])));
    }
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        sum.lanes[lane] = scaled(sum.lanes[lane], call);
    store<out_access>(call.out, offsets[OUT], g.steps[OUT], WIDTH, sum.lanes, call);
}
