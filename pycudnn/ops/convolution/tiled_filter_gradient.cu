// The filter gradient, after tiled.cu. A block keeps the sums of TAPS by COLUMNS taps in registers,
// for CHANNEL_LANES packs of channels, over its slice of the tiles. It writes them as that slice's
// part, and a reduction then adds the parts. Every sum has a fixed order.
//
// Also defined: COLUMNS; CHANNEL_LANES; and PHASED, with which the columns are phases of the sliding
// axis and not taps of the inner one.

struct Geometry : Tiling {
    // blockIdx.x counts these, the first fastest, and then the inputs of a group.
    Divisor channel_blocks, column_chunks, phase_count, tap_chunks, outer_taps;
    int64 channels, part_stride;
};

constexpr int WARPS = THREADS / 32, TILE_LANES = THREADS / CHANNEL_LANES;

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const Axis &sliding = g.axes[SLIDING], &outer = g.axes[OUTER], &inner = g.axes[INNER];
    index_t input = blockIdx.x;
    auto next = [&](const Divisor &count) {
        const index_t whole = input;
        input = count.divide(whole);
        return whole - input * index_t(count.value);
    };
    const index_t first_channel = next(g.channel_blocks) * (CHANNEL_LANES * WIDTH);
    const index_t first_column = next(g.column_chunks) * COLUMNS, phase = next(g.phase_count);
    const index_t phases = g.phases, first_tap = phase + next(g.tap_chunks) * phases * TAPS;
    const index_t outer_tap = next(g.outer_taps), columns = PHASED ? phases : index_t(inner.taps);
    const index_t channel = first_channel + threadIdx.x % CHANNEL_LANES * WIDTH;
    const index_t source = g.group_results.divide(channel) * index_t(g.group_inputs) + input;

    value_t sums[COLUMNS][TAPS][WIDTH] = {};
    const index_t tiles = channel < index_t(g.channels) ? g.tiles : 0;
#pragma unroll 1
    for (index_t tile = blockIdx.y * TILE_LANES + threadIdx.x / CHANNEL_LANES; tile < tiles;
         tile += gridDim.y * TILE_LANES) {
        index_t at[5];
        g.locate(tile, at);
        auto place = [&](int axis, index_t tap) {
            const Axis &a = g.axes[axis];
            return at[axis] * index_t(a.step) + tap * index_t(a.dilation) - index_t(a.before);
        };
        const index_t plane = place(OUTER, outer_tap);
        if (outer.is_zero(plane))
            continue;
        const index_t image = at[SAMPLE] * index_t(g.image_strides[1]) +
                              source * index_t(g.image_strides[0]) + outer.offset(plane);
        const index_t first = g.result_offset(at, channel), rows = g.rows_from(at[SLIDING]);
        value_t dy[ROWS][WIDTH];
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            load_wide<dy_access>(dy[row], call.dy + (first + row * g.row_step()), g.result_strides[0], row < rows);
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) {
            const index_t along = place(INNER, PHASED ? 0 : first_column + column);
            const index_t down = place(SLIDING, first_tap + (PHASED ? first_column + column : 0));
            const uint32 inside = g.inside(down);
            if (inner.is_zero(along) || first_column + column >= columns)
                continue;
            value_t window[WINDOW][WIDTH];
            g.load_window(window, call.image, image + inner.offset(along), down, inside);
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                if (row < rows)  // A dy of 0 for a missing row would turn infinity into NaN.
#pragma unroll
                    for (int tap = 0; tap < TAPS; tap++)
#pragma unroll
                        for (int lane = 0; lane < WIDTH; lane++)
                            sums[column][tap][lane] += dy[row][lane] * window[row + tap][lane];
        }
    }

    constexpr int CHANNELS = CHANNEL_LANES * WIDTH;
    __shared__ value_t shared[WARPS][COLUMNS * TAPS * CHANNELS];
#pragma unroll
    for (int i = 0; i < COLUMNS * TAPS * WIDTH; i++) {
        value_t sum = sums[i / WIDTH / TAPS][i / WIDTH % TAPS][i % WIDTH];
#pragma unroll
        for (int distance = CHANNEL_LANES; distance < 32; distance *= 2)
            sum += __shfl_xor_sync(~0u, sum, distance);
        if (threadIdx.x % 32 < CHANNEL_LANES)
            shared[threadIdx.x / 32][i / WIDTH * CHANNELS + threadIdx.x % 32 * WIDTH + i % WIDTH] = sum;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < COLUMNS * TAPS * CHANNELS; i += THREADS) {
        const index_t own = first_channel + i % CHANNELS, column = first_column + i / CHANNELS / TAPS;
        const index_t tap = first_tap + i / CHANNELS % TAPS * phases + (PHASED ? column : 0);
        value_t sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++)
            sum += shared[warp][i];
        if (own < index_t(g.channels) && column < columns && tap < index_t(sliding.taps))
            call.parts[blockIdx.y * g.part_stride + g.first_tap + own * g.filter_strides[0] +
                       input * g.filter_strides[1] + tap * sliding.tap_stride +
                       outer_tap * outer.tap_stride + (PHASED ? 0 : column * inner.tap_stride)] = sum;
    }
}
