// What the tiled kernels share. They convolve few channels for each group, where cuDNN's kernels
// leave most of a matrix tile empty, and take 10 to 1000 times as long.
//
// Threads lie along memory, so every load is coalesced, and the L1 cache serves what neighbours
// share. A thread's tile is ROWS results along one spatial axis, the sliding one, for WIDTH channels.
// It loads a window of ROWS + TAPS - 1 elements into registers, and makes ROWS * TAPS products of it.
//
// That needs the next result and the next tap to move by the same distance in the image. So a tile's
// results are `row_gap` apart and its taps `phases` apart, which takes in any stride and dilation.
// Nothing of the filter's size is compiled in but TAPS, so a large filter compiles as fast as any.
//
// Defined by tiled.py: ROWS; TAPS; BOUNDARY; ORDER, the thread index's axes from the fastest; and
// CONTIGUOUS, whether a window's elements are a warp apart in memory, so that they share an address.

enum { SLIDING, OUTER, INNER, CHANNEL, SAMPLE };
enum { ZEROS, EDGE, REFLECT, SYMMETRIC, WRAP };
constexpr int WINDOW = ROWS + TAPS - 1;
constexpr uint32 ALL_INSIDE = ~0u >> (32 - WINDOW);

// The place in the image that a place in the padding repeats.
__noinline__ index_t repeated(index_t place, index_t size)
{
    if (BOUNDARY == EDGE || size == 1)
        return place < 0 ? 0 : size - 1;
    const unsigned_t period = BOUNDARY == WRAP ? size : 2 * unsigned_t(size - (BOUNDARY == REFLECT));
    const unsigned_t turn = place < 0 ? period - 1 - unsigned_t(~place) % period : place % period;
    return turn < unsigned_t(size) ? turn : period - (BOUNDARY == SYMMETRIC) - turn;
}

struct Axis {
    int64 size, stride;            // In the image that is read.
    int64 results, result_stride;  // Or in dy, for the filter gradient.
    int64 taps, tap_stride;        // In the filter, which runs backwards where it is flipped.
    int64 step, dilation, before;  // `step` is the convolution's stride.
    int64 tap_step, place_step;    // From one term of a sum to the next.

    bool inside(index_t place) const { return unsigned_t(place) < unsigned_t(size); }
    bool is_zero(index_t place) const { return BOUNDARY == ZEROS && !inside(place); }

    index_t offset(index_t place) const
    {
        return (BOUNDARY == ZEROS || inside(place) ? place : repeated(place, size)) * index_t(stride);
    }
};

template <Access ACCESS, class T>
void load_wide(value_t (&values)[WIDTH], const T *first, index_t step, bool exists)
{
    Words<T> loaded;
    if constexpr (ACCESS == VECTOR) {
#pragma unroll
        for (int i = 0; i < loaded.COUNT; i++) {
            typedef typename Words<T>::word word;
            loaded.words[i] = exists ? ((const word *)first)[i] : word{};
        }
    } else {
#pragma unroll
        for (int lane = 0; lane < (ACCESS == SAME ? 1 : WIDTH); lane++)
            loaded.pack.lanes[lane] = exists ? first[lane * step] : T{};
    }
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        values[lane] = widen(loaded.pack.lanes[ACCESS == SAME ? 0 : lane]);
}

struct Tiling {
    Axis axes[3];
    Divisor extents[5];  // How many tiles there are along each axis.
    Divisor row_gap, window_gap, group_results;
    int64 phases, tiles, group_inputs, first_tap;
    int64 image_strides[2], result_strides[2], filter_strides[2];  // By CHANNEL, then by SAMPLE or input.

    // The first result of a tile, by axis.
    void locate(index_t tile, index_t (&at)[5]) const
    {
        constexpr int order[] = {ORDER};
#pragma unroll
        for (int i = 0; i < 5; i++) {
            const index_t rest = i < 4 ? extents[order[i]].divide(tile) : 0;
            at[order[i]] = tile - rest * index_t(extents[order[i]].value);
            tile = rest;
        }
        at[SLIDING] += row_gap.divide(at[SLIDING]) * index_t(row_gap.value) * (ROWS - 1);
    }

    index_t result_offset(const index_t (&at)[5], index_t channel) const
    {
        index_t offset = at[SAMPLE] * index_t(result_strides[1]) + channel * index_t(result_strides[0]);
#pragma unroll
        for (int axis = 0; axis < 3; axis++)
            offset += at[axis] * index_t(axes[axis].result_stride);
        return offset;
    }

    index_t row_step() const { return index_t(row_gap.value) * index_t(axes[SLIDING].result_stride); }

    // How many of a tile's rows exist, or more.
    index_t rows_from(index_t first) const
    {
        return row_gap.divide(max(index_t(axes[SLIDING].results) - first, index_t(0)) + index_t(row_gap.value) - 1);
    }

    // A bit for each element of a window that lies in the image, from its place on the sliding axis.
    uint32 inside(index_t place) const
    {
        const index_t gap = window_gap.value;
        if (place >= 0 && place + (WINDOW - 1) * gap < index_t(axes[SLIDING].size))
            return ALL_INSIDE;
        auto within = [&](index_t distance) {
            const index_t count = window_gap.divide(max(distance, index_t(0)) + gap - 1);
            return (1u << int(min(count, index_t(WINDOW)))) - 1;
        };
        return within(index_t(axes[SLIDING].size) - place) & ~within(-place);
    }

    void load_window(value_t (&window)[WINDOW][WIDTH], const image_t *image, index_t column, index_t place,
                     uint32 inside) const
    {
        const Axis &axis = axes[SLIDING];
        const index_t gap = window_gap.value, stride = axis.stride, first = column + place * stride;
        auto element = [&](int j) {
            return CONTIGUOUS ? image + first + j * 32 : image + (first + j * gap * stride);
        };
        // Wider tiles have too few registers left for a second path, with no checks.
        if ((WIDTH == 1 || BOUNDARY != ZEROS) && inside == ALL_INSIDE) {
#pragma unroll
            for (int j = 0; j < WINDOW; j++)
                load_wide<image_access>(window[j], element(j), 1, true);
            return;
        }
#pragma unroll
        for (int j = 0; j < WINDOW; j++)
            if (BOUNDARY == ZEROS)
                load_wide<image_access>(window[j], element(j), 1, inside >> j & 1);
            else
                load_wide<image_access>(window[j], image + (column + axis.offset(place + j * gap)), 1, true);
    }
};
