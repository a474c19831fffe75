// Pooling and its gradient. A thread makes one pack of the result, whose lanes lie along an axis
// that is not pooled. The gradient gathers, so it needs no atomics and is deterministic.
//
// The operands are: the source, `given`, which is x or dy; the marks, which say where each extreme is; the
// result's index on each of three pooled axes; and the result. The first two are walked over the
// axes that are not pooled, and the geometry has their strides on those that are.
//
// Defined by kernel.py: RANK; POOLED; TAPS, STRIDE and DILATION, each a list of three; UNROLLED;
// BACKWARD; AVERAGE, or else BEATS_OR_TIES; HAS_OUT; HAS_MARK, where a mark is a position in x beside
// a result and otherwise a tap; REPAIR, with which it computes only the elements of an existing
// result that are very low; and AT_WINNERS, with which a thread of the gradient takes a window and
// computes only the element that won it. Windows that share a winner write the same bits.

enum { SOURCE, MARK, INDEX_0, OUT = OPERANDS - 1 };

struct Geometry {
    OffsetCalculator<RANK> offsets;
    int64 steps[OPERANDS];
    int64 packs;
    int64 source_strides[3], mark_strides[3], out_strides[3];
    int64 sizes[3], outputs[3], before[3];
    int64 counted_from[3], counted_to[3]; // The taps in this range count towards an average.
};

constexpr int pick(int axis, int first, int second, int third)
{
    return axis == 0 ? first : axis == 1 ? second : third;
}
constexpr int taps(int axis) { return pick(axis, TAPS); }
constexpr int stride(int axis) { return pick(axis, STRIDE); }
constexpr int dilation(int axis) { return pick(axis, DILATION); }

// The number of a window's taps that count.
inline value_t counted(const Geometry &g, const index_t (&window)[3])
{
    value_t count = 1;
#pragma unroll
    for (int a = 0; a < 3; a++) {
        index_t start = window[a] * stride(a) - index_t(g.before[a]);
        index_t first = (max(index_t(g.counted_from[a]) - start, index_t(0)) + dilation(a) - 1) / dilation(a);
        index_t end = (index_t(g.counted_to[a]) - start + dilation(a) - 1) / dilation(a);
        if (taps(a) > 1)
            count *= min(end, index_t(taps(a))) - first;
    }
    return count;
}

// Forward, a step is a tap. Backward, it is one of the windows that may hold the element.
constexpr int steps(int axis)
{
    return BACKWARD && dilation(axis) == 1 ? (taps(axis) - 1) / stride(axis) + 1 : taps(axis);
}

// A sum of thousands of terms is made in runs, so that it does not drift.
constexpr int RUN = 256;
constexpr bool IN_RUNS = (AVERAGE || BACKWARD) && int64(steps(0)) * steps(1) * steps(2) > 4 * RUN;

struct Range {
    int first, end;
};

// The steps to try. A large window may have far more of them than there are windows.
inline Range steps_from(const Geometry &g, int axis, index_t own)
{
    if (!BACKWARD || UNROLLED > 1 || steps(axis) == 1)
        return {0, steps(axis)};
    index_t padded = own + index_t(g.before[axis]), last = g.outputs[axis] - 1;
    index_t high = padded / (dilation(axis) == 1 ? stride(axis) : dilation(axis));
    index_t low = dilation(axis) == 1 ? high - last : (padded - last * stride(axis)) / dilation(axis);
    return {int(max(low, index_t(0))), int(min(high + 1, index_t(steps(axis))))};
}

// Where a step leads along one axis, and through which tap. Returns whether that place exists.
inline bool follow(const Geometry &g, int axis, index_t own, int step, index_t &place, int &tap)
{
    tap = step;
    if (!BACKWARD) {
        place = own * stride(axis) - index_t(g.before[axis]) + tap * dilation(axis);
        return place >= 0 && place < index_t(g.sizes[axis]);
    }
    index_t padded = own + index_t(g.before[axis]);
    if (dilation(axis) == 1) {
        place = index_t(unsigned_t(padded) / stride(axis)) - step;
        tap = padded - place * stride(axis);
        return place >= 0 && place < index_t(g.outputs[axis]) && tap < taps(axis);
    }
    padded -= tap * dilation(axis);
    place = padded / stride(axis);
    return padded >= 0 && padded % stride(axis) == 0 && place < index_t(g.outputs[axis]);
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t pack = index_t(blockIdx.x) * THREADS + threadIdx.x, at[OPERANDS] = {};
    if (pack >= index_t(g.packs))
        return;
    g.offsets.add_offsets(pack, at);
    index_t own[3];
#pragma unroll
    for (int a = 0; a < 3; a++)
        own[a] = a < 3 - POOLED ? 0 : at[INDEX_0 + a];
#if AT_WINNERS
    index_t own_mark = at[MARK];
#pragma unroll
    for (int a = 3 - POOLED; a < 3; a++)
        own_mark += own[a] * index_t(g.mark_strides[a]);
    unsigned winner = call.mark[own_mark];
#pragma unroll
    for (int a = 2; a >= 3 - POOLED; winner /= taps(a--)) {
        own[a] = own[a] * stride(a) - index_t(g.before[a]) + index_t(winner % taps(a)) * dilation(a);
        if (own[a] < 0 || own[a] >= index_t(g.sizes[a]))
            return;
        at[OUT] += own[a] * index_t(g.out_strides[a]);
    }
#elif REPAIR
    auto old = load<out_access>(call.out, at[OUT], g.steps[OUT], WIDTH);
    bool low = false;
    for (int lane = 0; lane < WIDTH; lane++)
        low |= widen(old.lanes[lane]) <= -65504;
    if (!low)
        return;
#endif

    value_t values[WIDTH] = {}, earlier_runs[WIDTH] = {};
    int terms = 0;
    [[maybe_unused]] index_t marks[WIDTH];
    [[maybe_unused]] bool first = true;
    constexpr int UNROLL = UNROLLED;
    const Range outer = steps_from(g, 0, own[0]), middle = steps_from(g, 1, own[1]),
                inner = steps_from(g, 2, own[2]);
#pragma unroll UNROLL
    for (int i = outer.first; i < outer.end; i++)
#pragma unroll UNROLL
        for (int j = middle.first; j < middle.end; j++)
#pragma unroll UNROLL
            for (int k = inner.first; k < inner.end; k++) {
                index_t place[3] = {}, source = at[SOURCE], mark = at[MARK], position = 0;
                int step[3] = {i, j, k}, tap = 0;
                bool exists = true;
#pragma unroll
                for (int a = 3 - POOLED; a < 3; a++) {
                    int along;
                    exists &= follow(g, a, own[a], step[a], place[a], along);
                    source += place[a] * index_t(g.source_strides[a]);
                    mark += place[a] * index_t(g.mark_strides[a]);
                    position = position * index_t(g.sizes[a]) + place[a];
                    tap = tap * taps(a) + along;
                }
                if (!exists)
                    continue;
                auto next = load<given_access>(call.given, source, g.steps[SOURCE], WIDTH);
#if AVERAGE
                value_t weight = BACKWARD ? 1 / counted(g, place) : 1;
#elif BACKWARD
                auto winners = load<mark_access>(call.mark, mark, g.steps[MARK], WIDTH);
#endif
#pragma unroll
                for (int lane = 0; lane < WIDTH; lane++) {
                    value_t value = widen(next.lanes[lane]), &result = values[lane];
#if AVERAGE
                    result += value * weight;
#elif BACKWARD
                    result += winners.lanes[lane] == tap ? value : 0;
#else
                    // The first wins a tie, and the first NaN beats all.
                    if (first || (!(result BEATS_OR_TIES value) && result == result))
                        result = value, marks[lane] = HAS_OUT ? position : tap;
#endif
                }
                first = false;
                if (IN_RUNS && ++terms % RUN == 0)
#pragma unroll
                    for (int lane = 0; lane < WIDTH; lane++)
                        earlier_runs[lane] += values[lane], values[lane] = 0;
            }
    if (IN_RUNS)
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            values[lane] += earlier_runs[lane];

#if HAS_OUT
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        values[lane] = scaled(AVERAGE && !BACKWARD ? values[lane] / counted(g, own) : values[lane], call);
    store<out_access>(call.out, at[OUT], g.steps[OUT], WIDTH, values, call);
#endif
#if HAS_MARK && !BACKWARD
#pragma unroll
    for (int a = 3 - POOLED; a < 3; a++)
        at[MARK] += own[a] * index_t(g.mark_strides[a]);
    store<mark_access>(call.mark, at[MARK], g.steps[MARK], WIDTH, marks, call);
#endif
}
