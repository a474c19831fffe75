// The forward pass and the data gradient, after tiled.cu. Without a stride, the gradient comes as a
// forward pass with the filter flipped.
//
// Also defined: TRANSPOSED, for a data gradient with a stride; WHOLE, whether every chunk of the
// sliding axis has all its TAPS; COLUMNS, whether the inner axis has several taps; and BIAS and
// RESIDUAL, whether the call has those. A residual has the strides of the result.

struct Geometry : Tiling {
    int64 group_shift;  // In a data gradient, the filter's groups lie along the axis that is summed.
    int64 bias_stride;
};

// Along one axis, the terms of a result's sum: the first one's tap and place, and how many there are.
struct Terms {
    index_t tap = 0, place = 0, count = 0;

    Terms(const Axis &axis, index_t result)
    {
        const index_t step = axis.step, before = axis.before, taps = axis.taps;
        if (!TRANSPOSED) {
            place = result * step - before, count = taps;
            return;
        }
        // The last tap that meets an element of dy. Taps then fall, so that places rise.
        const index_t period = -axis.tap_step;
        for (tap = taps - 1; tap >= max(taps - period, index_t(0)); tap--) {
            const index_t shifted = result + before - tap * index_t(axis.dilation);
            place = shifted / step;
            if (place * step == shifted) {
                count = tap / period + 1;
                break;
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const index_t tile = index_t(blockIdx.x) * THREADS + threadIdx.x;
    if (tile >= index_t(g.tiles))
        return;
    index_t at[5];
    g.locate(tile, at);
    const Axis &sliding = g.axes[SLIDING], &outer = g.axes[OUTER], &inner = g.axes[INNER];
    const Terms down(sliding, at[SLIDING]), deep(outer, at[OUTER]), across(inner, at[INNER]);

    const index_t channel = at[CHANNEL] * WIDTH, group = g.group_results.divide(channel);
    const index_t inputs = g.group_inputs, phases = g.phases;
    const index_t image_start = at[SAMPLE] * index_t(g.image_strides[1]) +
                                group * inputs * index_t(g.image_strides[0]);
    const index_t filter_start = g.first_tap + channel * index_t(g.filter_strides[0]) +
                                 group * index_t(g.group_shift) +
                                 down.tap * index_t(sliding.tap_stride) +
                                 deep.tap * index_t(outer.tap_stride) +
                                 across.tap * index_t(inner.tap_stride);
    const index_t tap_gap = phases * sliding.tap_step * sliding.tap_stride;

    value_t sums[ROWS][WIDTH] = {};
#pragma unroll 1
    for (index_t input = 0; input < inputs; input++)
#pragma unroll 1
        for (index_t i = 0; i < deep.count; i++) {
            const index_t plane = deep.place + i * index_t(outer.place_step);
            if (outer.is_zero(plane))
                continue;
            const index_t image = image_start + input * index_t(g.image_strides[0]) + outer.offset(plane);
            const index_t filter = filter_start + input * index_t(g.filter_strides[1]) +
                                   i * index_t(outer.tap_step * outer.tap_stride);
            // The terms of the sliding axis come in chunks of TAPS, from each phase in turn.
#pragma unroll 1
            for (index_t phase = 0, first = 0; phase < min(phases, down.count);
                 first = first + phases * TAPS < down.count ? first + phases * TAPS : ++phase) {
                const index_t place = down.place + first * index_t(sliding.place_step);
                const uint32 inside = g.inside(place);
#pragma unroll 1
                for (index_t j = 0; j < (COLUMNS ? across.count : 1); j++) {
                    const index_t column = across.place + j * index_t(inner.place_step);
                    if (inner.is_zero(column) || !across.count)
                        continue;
                    value_t window[WINDOW][WIDTH];
                    g.load_window(window, call.image, image + inner.offset(column), place, inside);
                    const index_t taps = filter + first * index_t(sliding.tap_step * sliding.tap_stride) +
                                         j * index_t(inner.tap_step * inner.tap_stride);
#pragma unroll
                    for (int tap = 0; tap < TAPS; tap++) {
                        // A weight of 0 for a missing tap would turn infinity into NaN.
                        if (!WHOLE && tap && first + tap * phases >= down.count)
                            break;
                        value_t weights[WIDTH];
                        load_wide<filter_access>(weights, call.filter + (taps + tap * tap_gap), g.filter_strides[0], true);
#pragma unroll
                        for (int row = 0; row < ROWS; row++)
#pragma unroll
                            for (int lane = 0; lane < WIDTH; lane++)
                                sums[row][lane] += weights[lane] * window[row + tap][lane];
                    }
                }
            }
        }

    const index_t start = g.result_offset(at, channel), rows = g.rows_from(at[SLIDING]);
#if BIAS
    value_t bias[WIDTH];
    load_wide<STRIDED>(bias, call.bias + channel * g.bias_stride, g.bias_stride, true);
#endif
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        const index_t offset = start + row * g.row_step();
#if RESIDUAL
        value_t residual[WIDTH];
        load_wide<residual_access>(residual, call.residual + offset, g.result_strides[0], row < rows);
#endif
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            sums[row][lane] = scaled(sums[row][lane], call);
#if BIAS
            sums[row][lane] += bias[lane];
#endif
#if RESIDUAL
            sums[row][lane] += residual[lane];
#endif
        }
        if (row < rows)
            store<out_access>(call.out, offset, g.result_strides[0], WIDTH, sums[row], call);
    }
}
