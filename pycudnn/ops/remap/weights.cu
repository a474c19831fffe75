// The tables that resampling.cu reads. resampling.py defines the filters.
//
// A row of blocks serves an axis. It writes the first element of each place's window, the weights
// of that window, and for a gradient the places that read each element. A thread does a fixed
// amount of work, however wide the filter is.
//
// Defined by resampling_kernel.py: MAPPED, how many axes are; RADIUS; EXCLUDE_OUTSIDE; BACKWARD; and
// TAPS_PER_THREAD.

inline int64 floor_div(int64 a, int64 b) { return a / b - (a % b < 0); }

struct Axis {
    int64 size, places, taps, unit, start, step, stretch;
    int64 place_stride, tap_stride;
    int64 firsts_at, weights_at, readers_at; // In bytes of the tables.

    // The first place whose window starts after this element.
    int64 first_after(int64 element) const
    {
        if (element < 0 || element >= size - taps)
            return element < 0 ? 0 : places;
        int64 distance = element * unit + RADIUS * stretch - start;
        return distance <= 0 ? 0 : step ? min((distance - 1) / step + 1, places) : places;
    }
};

struct Geometry {
    Axis axes[MAPPED];
};

// The filter around one place. It is a polynomial from each cut to the next.
struct Filter {
    int64 position, unit, stretch, cuts[2 * RADIUS + 1];
    double a;

    Filter(const Axis &axis, int64 place, double a)
        : position(axis.step * place + axis.start), unit(axis.unit), stretch(axis.stretch), a(a)
    {
#pragma unroll
        for (int k = 0; k <= 2 * RADIUS; k++)
            cuts[k] = floor_div(position + (k - RADIUS) * stretch, unit) + 1;
    }

    // The mean over the elements from `low` to `high`, which no cut parts. That of a cubic is its
    // value in their middle, plus half its second derivative there times their variance.
    double mean(int64 low, int64 high) const
    {
        int64 middle = (low * unit - position) + (high * unit - position), one = 2 * stretch;
        int64 distance = max(middle, -middle);
        if (distance >= RADIUS * one)
            return 0;
        // The factors that vanish are differences of integers, and so are exactly 0 where they should.
        double inverse = 1.0 / one, t = distance * inverse, to_one = (one - distance) * inverse;
        if constexpr (RADIUS == 1)
            return to_one;
        double to_two = (2 * one - distance) * inverse, spacing = 2 * unit * inverse;
        double variance = spacing * spacing * (high - low) * (high - low + 2) * (1.0 / 12);
        if (distance < one)
            return to_one * (1 + t - (a + 2) * t * t) + (3 * (a + 2) * t - (a + 3)) * variance;
        return a * ((3 * t - 5) * variance - to_one * to_two * to_two);
    }

    double sum(int64 start, int64 stop) const
    {
        double total = 0;
#pragma unroll
        for (int k = 0; k < 2 * RADIUS; k++) {
            int64 from = max(start, cuts[k]), to = min(stop, cuts[k + 1]);
            if (from < to)
                total += (to - from) * mean(from, to - 1);
        }
        return total;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const Call call, const __grid_constant__ Geometry g)
{
    const Axis &axis = g.axes[blockIdx.y];
    uint32 thread = blockIdx.x * THREADS + threadIdx.x;
    if (BACKWARD && thread < axis.size) {
        int32 *readers = (int32 *)(call.tables + axis.readers_at) + 2 * thread;
        readers[0] = axis.first_after(thread - axis.taps);
        readers[1] = axis.first_after(thread);
    }
    int64 place = thread % uint32(axis.places);
    int64 tap = int64(thread / uint32(axis.places)) * TAPS_PER_THREAD;
    if (tap >= axis.taps)
        return;

    Filter filter(axis, place, call.cubic_coef);
    int64 first = min(max(filter.cuts[0], int64(0)), axis.size - axis.taps);
    if (tap == 0)
        ((int32 *)(call.tables + axis.firsts_at))[place] = first;
    // An edge has the weight of all that counts beyond it.
    int64 start = EXCLUDE_OUTSIDE ? 0 : filter.cuts[0];
    int64 stop = EXCLUDE_OUTSIDE ? axis.size : filter.cuts[2 * RADIUS];
    double factor = 1 / filter.sum(start, stop);
    value_t *weights = (value_t *)(call.tables + axis.weights_at) + place * axis.place_stride;
#pragma unroll 1
    for (int64 end = min(tap + TAPS_PER_THREAD, axis.taps); tap < end; tap++) {
        int64 element = first + tap, last = axis.size - 1;
        double weight = element > 0 && element < last
            ? filter.mean(element, element)
            : filter.sum(element ? element : start, element < last ? element + 1 : stop);
        weights[tap * axis.tap_stride] = weight * factor;
    }
}
