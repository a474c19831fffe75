// Pad, tile and resize, and their gradients. problem.py defines the maps.
//
// The operands are the input with its mapped axes held at 0, the index on each mapped axis, and the
// result. Defined by kernel.py: KIND; FILLS; BACKWARD; MAPPED, how many axes are; ALONG, whether a
// pack runs along the first of them; RANK; UNROLL; and IN_SHARES, with which a gradient along one
// axis deals the readers out to several threads. The operand before the result then numbers those.

enum Kind { EDGE, REFLECT, WRAP, NEAREST, LINEAR };

// The elements of x that a place reads, and the weight of the second.
struct Tap {
    index_t low, high;
    value_t fraction;
};

struct Axis {
    int64 first, size, inside_start, inside_stop, start, step, shift;
    Divisor period;
    int64 stride; // In the input.
    double inverse_step;

    bool inside(int place) const { return place >= int(inside_start) && place < int(inside_stop); }

    // What an index and its reflection add up to. A period of twice the size repeats the edge.
    int mirror() const { return int(period.value) - (period.value == 2 * size); }

    // Any place gives a tap within x, so loads need no branch.
    Tap tap(int place) const
    {
        int index, last = size - 1;
        bool between = false;
        value_t fraction = 0;
        if constexpr (KIND == EDGE) {
            index = min(max(place + int(start), 0), last);
        } else if constexpr (KIND == REFLECT || KIND == WRAP) {
            index_t position = place + index_t(start);
            index = position - period.divide(position) * index_t(period.value);
            if (KIND == REFLECT && index > last)
                index = mirror() - index;
        } else {
            int64 position = step * place + start, whole = position >> int(shift);
            index = min(max(int(whole), 0), last);
            if constexpr (KIND == LINEAR) {
                uint64 rest = uint64(position) << int(64 - shift);
                between = uint32(whole) < uint32(last);
                fraction = between ? value_t(rest) * value_t(0x1p-64) : 0;
            }
        }
        index += int(first);
        return {index, index + between, fraction};
    }
};

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs;
    Axis axes[MAPPED];
#if IN_SHARES
    int64 shares;
#endif
};

constexpr int OUT = OPERANDS - 1;

#if !BACKWARD

// A weight of 0 must not turn an infinite neighbour into NaN.
inline value_t blend(value_t low, value_t high, value_t fraction)
{
    if constexpr (KIND == LINEAR)
        return fraction == 0 ? low : (1 - fraction) * low + fraction * high;
    else
        return low;
}

// Interpolates along the axes up to AXIS. `offset` holds the place on the others.
template <int AXIS>
Pack<value_t> sample(const out_t *x, const Geometry &g, const int (&places)[MAPPED], index_t offset)
{
    Pack<value_t> result;
    if constexpr (AXIS < 0) {
        Pack<out_t> read = load<given_access>(x, offset, g.steps[0], WIDTH);
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            result.lanes[lane] = widen(read.lanes[lane]);
    } else if constexpr (AXIS == 0 && ALONG) {
        index_t stride = g.axes[0].stride;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            Tap tap = g.axes[0].tap(places[0] + lane);
            result.lanes[lane] = blend(widen(x[offset + tap.low * stride]),
                                       widen(x[offset + tap.high * stride]), tap.fraction);
        }
    } else {
        Tap tap = g.axes[AXIS].tap(places[AXIS]);
        index_t stride = g.axes[AXIS].stride;
        result = sample<AXIS - 1>(x, g, places, offset + tap.low * stride);
        if constexpr (KIND == LINEAR) {
            Pack<value_t> high = sample<AXIS - 1>(x, g, places, offset + tap.high * stride);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++)
                result.lanes[lane] = blend(result.lanes[lane], high.lanes[lane], tap.fraction);
        }
    }
    return result;
}

inline Pack<value_t> result_at(const Call &call, const Geometry &g, const int (&places)[MAPPED],
                               index_t offset)
{
    Pack<value_t> result = sample<MAPPED - 1>(call.given, g, places, offset);
    if constexpr (FILLS) {
        value_t value = number<out_t>(call.value_high, call.value_low);
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            bool inside = true;
#pragma unroll
            for (int axis = 0; axis < MAPPED; axis++)
                inside &= g.axes[axis].inside(places[axis] + (ALONG && axis == 0 ? lane : 0));
            result.lanes[lane] = inside ? result.lanes[lane] : value;
        }
    }
    return result;
}

#else

// Each element of dx sums the places of dy that read it, in a fixed order and with no atomics.
// They are among `start`, `start + step` and so on, below `stop`. A mirror has a second such run.
struct Readers {
    int64 start[2], stop, step;
};

inline Readers readers_of(const Axis &axis, int index)
{
    int64 own = index - axis.first, last = axis.size - 1, stop = axis.inside_stop;
    if (own < 0 || own > last)
        return {{0, 0}, 0, 1};
    if constexpr (KIND == REFLECT || KIND == WRAP) {
        uint32 period = axis.period.value, back = period - axis.start;
        uint32 twin = axis.mirror() - own;
        int64 mirrored = twin > last && twin < period ? (back + twin) % period : stop;
        return {{(back + uint32(own)) % period, mirrored}, stop, period};
    } else {
        // An edge is also read from everywhere beyond it.
        int64 start = axis.inside_start, from = start, to = stop;
        if constexpr (KIND == EDGE) {
            from = own - axis.start, to = from + 1;
        } else if (axis.step) { // The margin covers the rounding. The weights decide exactly.
            auto place_at = [&](int64 position) {
                return double(position * (1ll << axis.shift) - axis.start) * axis.inverse_step;
            };
            from = ceil(place_at(own - (KIND == LINEAR)) - 1e-3);
            to = floor(place_at(own + 1) + 1e-3) + 1;
        }
        return {{own == 0 ? start : max(from, start)}, own == last ? stop : min(to, stop), 1};
    }
}

template <int AXIS>
void add_readers(Pack<value_t> &sum, const given_t *dy, const Geometry &g, const int (&own)[MAPPED],
                 const Readers (&readers)[MAPPED], index_t offset, value_t weight)
{
    if constexpr (AXIS < 0) {
        Pack<given_t> read = load<given_access>(dy, offset, g.steps[0], WIDTH);
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            sum.lanes[lane] += weight * value_t(widen(read.lanes[lane]));
    } else {
        const Readers &r = readers[AXIS];
#pragma unroll
        for (int run = 0; run < (KIND == REFLECT ? 2 : 1); run++)
#pragma unroll 1
            for (int64 place = r.start[run]; place < r.stop; place += r.step) {
                value_t share = 1;
                if constexpr (KIND == NEAREST || KIND == LINEAR) {
                    Tap tap = g.axes[AXIS].tap(place);
                    if (tap.low != own[AXIS] && (tap.high != own[AXIS] || tap.fraction == 0))
                        continue;
                    share = tap.low == own[AXIS] ? 1 - tap.fraction : tap.fraction;
                }
                index_t moved = offset + index_t(place) * index_t(g.axes[AXIS].stride);
                add_readers<AXIS - 1>(sum, dy, g, own, readers, moved, weight * share);
            }
    }
}

inline Pack<value_t> result_at(const Call &call, const Geometry &g, const int (&own)[MAPPED],
                               index_t offset, [[maybe_unused]] int64 share = 0)
{
    Readers readers[MAPPED];
#pragma unroll
    for (int axis = 0; axis < MAPPED; axis++)
        readers[axis] = readers_of(g.axes[axis], own[axis]);
#if IN_SHARES
    for (int64 &start : readers[0].start)
        start += share * readers[0].step;
    readers[0].step *= g.shares;
#endif
    Pack<value_t> sum = {};
    add_readers<MAPPED - 1>(sum, call.given, g, own, readers, offset, 1);
    return sum;
}

#endif

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x, packs = g.packs;
    if (first >= packs)
        return;
    Pack<value_t> results[UNROLL];
    index_t targets[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        // Past the end a thread reads the last pack again, so no branch holds the loads apart.
        index_t offsets[OPERANDS] = {};
        g.offsets.add_offsets(min(first + u * THREADS, packs - 1), offsets);
        int places[MAPPED];
#pragma unroll
        for (int axis = 0; axis < MAPPED; axis++)
            places[axis] = offsets[1 + axis];
#if IN_SHARES
        results[u] = result_at(call, g, places, offsets[0], offsets[OUT - 1]);
#else
        results[u] = result_at(call, g, places, offsets[0]);
#endif
        targets[u] = offsets[OUT];
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            results[u].lanes[lane] = scaled(results[u].lanes[lane], call);
        if (first + u * THREADS < packs)
            store<out_access>(call.out, targets[u], g.steps[OUT], WIDTH, results[u].lanes, call);
    }
}
