// Running sums along one axis. cuDNN has no scan, and a product with a triangular matrix would be
// quadratic in the length, and would spread a NaN backwards.
//
// A line is all of the axis at one position of the others. A block is a grid of lines by lanes, and
// whichever runs along memory is the faster. A thread sums a pack of WIDTH neighbours, the lanes of a
// line exchange their sums, and the block moves on with the total so far.
//
// Where there are too few lines to fill the GPU, they are cut into slices. A first launch then leaves
// the total of each slice in the scratch memory, and the second starts from those before its own.
//
// Defined by kernel.py: RANK, of the axes that count the lines; INNER, whether the lanes are the
// faster; and TOTALS, whether this is that first launch.

struct Geometry {
    OffsetCalculator<RANK> lines;
    int64 steps[OPERANDS];
    int64 line_count, length, slice, lanes_log2;
};

struct Sums { value_t before, total; };

// Sums over the `lanes` threads that lie `spacing` apart: of those before this one, and of all.
// Nothing is subtracted, so an infinity spoils no earlier sum. Calls alternate `turn`, which saves a
// barrier.
inline Sums exchange(value_t own, int spacing, int lanes, int turn)
{
    __shared__ value_t shared[2][THREADS];
    const int extent = spacing * lanes, apart = max(spacing, 32);
    Sums sums = {0, own};
    for (int distance = spacing; distance < min(extent, 32); distance *= 2) {
        value_t other = __shfl_xor_sync(~0u, sums.total, distance);
        if (threadIdx.x & distance)
            sums.before += other;
        sums.total += other;
    }
    if (apart >= extent)
        return sums;
    shared[turn][threadIdx.x] = sums.total;
    __syncthreads();
    const int first = threadIdx.x & ~(extent - apart);
    sums.total = 0;
    for (int thread = first; thread < first + extent; thread += apart) {
        if (thread == threadIdx.x)
            sums.before += sums.total;
        sums.total += shared[turn][thread];
    }
    return sums;
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const int lanes_log2 = g.lanes_log2, lanes = 1 << lanes_log2, lines = THREADS >> lanes_log2;
    const int spacing = INNER ? 1 : lines, lane = threadIdx.x / spacing & (lanes - 1);
    const index_t line = index_t(blockIdx.x) * lines +
                         (INNER ? threadIdx.x >> lanes_log2 : threadIdx.x & (lines - 1));
    const index_t line_count = g.line_count;
    const bool active = line < line_count;
    index_t base[OPERANDS] = {};
    g.lines.add_offsets(active ? line : 0, base);

    const index_t start = blockIdx.y * index_t(g.slice), leap = lanes * WIDTH;
    const index_t end = start + min(index_t(g.length) - start, index_t(g.slice));
    const index_t x_step = g.steps[x_operand], out_step = g.steps[out_operand];
    value_t *totals = (value_t *)call.scratch;

    // Threads with nothing to read still take part in each exchange, with zeros.
    auto count_at = [&](index_t at) { return active ? int(clip<index_t>(end - at, 0, WIDTH)) : 0; };
    auto fetch = [&](index_t at) {
        int count = count_at(at);
        return count ? load<x_access>(call.x, base[x_operand] + at * x_step, x_step, count)
                     : Pack<x_t>{};
    };
    Pack<x_t> next = fetch(start + lane * WIDTH);

    value_t carry = 0;
    if (!TOTALS && blockIdx.y > 0) {
#pragma unroll 4
        for (int slice = lane; active && slice < blockIdx.y; slice += lanes)
            carry += totals[slice * line_count + line];
        carry = exchange(carry, spacing, lanes, 1).total;
    }

    int turn = 0;
    for (index_t tile = start; tile < end; tile += leap, turn ^= 1) {
        const index_t at = tile + lane * WIDTH;
        const int count = count_at(at);
        const Pack<x_t> held = next;
        next = fetch(at + leap); // It arrives while this pack is summed and written.
        value_t values[WIDTH], own = 0;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            values[i] = own += i < count ? value_t(widen(held.lanes[i])) : value_t(0);
        if (TOTALS) {
            carry += own;
            continue;
        }
        const Sums sums = exchange(own, spacing, lanes, turn);
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            values[i] = scaled(carry + (sums.before + values[i]), call);
        if (count)
            store<out_access>(call.out, base[out_operand] + at * out_step, out_step, count, values, call);
        carry += sums.total;
    }

    if (TOTALS) {
        carry = exchange(carry, spacing, lanes, 0).total;
        if (active && lane == 0)
            totals[blockIdx.y * line_count + line] = carry;
    }
}
