// Folds the inputs over some axes into a State, one for each position of the kept axes. It then
// writes results from the state, or goes over the same elements again to apply the state to them.
//
// A block is a grid of kept lanes by reduced lanes, and whichever runs along memory is the faster.
// Where there are too few states to fill the GPU, the reduced axes are cut into slices: one launch
// saves a state for each slice, and another merges them in a fixed order.
//
// The template before this one defines struct State, with:
//   static State empty()
//   void start(results)                 with STARTS, reads what is kept before anything else runs
//   void absorb(inputs, lane, call)     takes in one element
//   void merge(State other)
//   void settle(count, call)            runs once, when all has been merged
//   void emit(results, call)            writes to the kept outputs, by name
//   auto apply(inputs, lane, call)      gives one element of the full-sized output
//
// Defined by reduction.py: STATE_BYTES; KEPT_RANK and REDUCED_RANK; INNER, whether packs lie along a reduced
// axis; TAIL; UNROLL; the steps of this launch, ABSORB, SAVE, EMIT and APPLY; RUN, the most packs that
// a state absorbs in turn, or 0; RESULTS(X), with X(name); and PACKED, whether a thread's results are
// stored as vectors. A plan may add ONLY_WHERE, an expression of `results`. A block returns at once
// unless it holds for one of its states. With slices, the launch that absorbs leaves each block's
// verdict at the start of the scratch, since the next one overwrites the results as it runs.

struct Geometry {
    OffsetCalculator<KEPT_RANK> kept; // One of the two counts packs.
    OffsetCalculator<REDUCED_RANK> reduced;
    int64 steps[OPERANDS];
    int64 kept_count, reduced_count, elements;
    int64 reduced_lanes_log2, slice;
    int64 saved_count, saved_from, saved_to; // States to merge, and byte offsets of the two arrays.
};

constexpr int STATES = INNER ? 1 : WIDTH;

template <class T> struct Result {
    T *address;
    const Call &call;

    auto old() const { return widen(*address); }
    template <class V> void set(V value) const { narrow(*address, value); }
    template <class V> void operator=(V value) const
    {
        if constexpr (SCALING == NONE)
            set(value);
        else if (call.beta != 0)
            set(scaled(value, call) + value_t(call.beta) * old());
        else
            set(scaled(value, call));
    }
};

struct Results {
#define X(name) Result<name##_t> name;
    RESULTS(X)
#undef X
};

inline State shuffled(State state, int distance)
{
    union {
        State state;
        uint32 words[(sizeof(State) + 3) / 4];
    } bits = {state};
#pragma unroll
    for (int i = 0; i < sizeof bits.words / 4; i++)
        bits.words[i] = __shfl_xor_sync(~0u, bits.words[i], distance);
    return bits.state;
}

// Merges the states of `lanes` threads that lie `spacing` apart. Each ends with the same bits.
inline void merge_lanes(State &state, int spacing, int lanes)
{
    auto within_warp = [&](int distance, int end) {
        for (; distance < end; distance *= 2) {
            State other = shuffled(state, distance);
            bool upper = threadIdx.x & distance;
            State second = upper ? state : other;
            state = upper ? other : state;
            state.merge(second);
        }
    };
    __shared__ State shared[INNER ? THREADS / 32 : THREADS];
    int extent = spacing * lanes, distance = max(spacing, 32);
    within_warp(spacing, min(extent, 32));
    if (distance >= extent)
        return;
    __syncthreads();
    if (!INNER || threadIdx.x % 32 == 0)
        shared[INNER ? threadIdx.x / 32 : threadIdx.x] = state;
    __syncthreads();
    if (INNER) { // Each lane of a warp takes the state of one warp.
        int warps = extent / 32;
        state = shared[(threadIdx.x / 32 & -warps) + (threadIdx.x & (warps - 1))];
        return within_warp(1, warps);
    }
    int first = threadIdx.x & ~(extent - distance);
    state = shared[first];
    for (int next = distance; next < extent; next += distance)
        state.merge(shared[first + next]);
}

// Calls `visit` with each pack of this thread's share, with UNROLL packs in flight.
template <class Visit>
void each_pack(const Call &call, const Geometry &g, const index_t (&base)[OPERANDS], int lane,
               int lanes, Visit visit)
{
    index_t start = blockIdx.y * index_t(g.slice);
    index_t end = min(index_t(g.reduced_count) - start, index_t(g.slice)) + start;
    for (index_t first = start + lane; first < end; first += lanes * UNROLL) {
        Inputs inputs[UNROLL];
        index_t targets[UNROLL];
        int counts[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            index_t pack = first + u * lanes, offsets[OPERANDS];
            if (pack < end) {
#pragma unroll
                for (int o = 0; o < OPERANDS; o++)
                    offsets[o] = base[o];
                g.reduced.add_offsets(pack, offsets);
                counts[u] = TAIL && pack + 1 == g.reduced_count ? g.elements % WIDTH : WIDTH;
                inputs[u].read(call, offsets, g.steps, counts[u]);
                targets[u] = offsets[OPERANDS - 1];
            }
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (first + u * lanes < end)
                visit(inputs[u], targets[u], TAIL ? counts[u] : WIDTH);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    int lanes = 1 << g.reduced_lanes_log2, kept_lanes = THREADS >> g.reduced_lanes_log2;
    int spacing_log2 = INNER ? 0 : 31 - __clz(kept_lanes);
    int lane = threadIdx.x >> spacing_log2 & (lanes - 1);
    index_t kept = index_t(blockIdx.x) * kept_lanes +
                   (INNER ? threadIdx.x >> g.reduced_lanes_log2 : threadIdx.x & (kept_lanes - 1));
    bool active = kept < index_t(g.kept_count);
    index_t base[OPERANDS] = {};
    g.kept.add_offsets(active ? kept : 0, base);

#if PACKED
#define X(name) Words<name##_t> packed_##name;
    RESULTS(X)
#undef X
#define X(name) {packed_##name.pack.lanes + s, call},
#else
#define X(name) {call.name + base[name##_operand] + s * index_t(g.steps[name##_operand]), call},
#endif
    auto results_of = [&](int s) { return Results{RESULTS(X)}; };
#undef X

#if defined(ONLY_WHERE) && ABSORB
    bool wanted = false;
#pragma unroll
    for (int s = 0; s < STATES; s++) {
        Results results = results_of(s);
        wanted |= ONLY_WHERE;
    }
    wanted = __syncthreads_or(active && wanted);
    if (SAVE && blockIdx.y == 0 && threadIdx.x == 0)
        call.scratch[blockIdx.x] = wanted;
    if (!wanted)
        return;
#elif defined(ONLY_WHERE)
    if (!call.scratch[blockIdx.x])
        return;
#endif

    State states[STATES], fresh[STATES], earlier_runs[STATES];
#pragma unroll
    for (int s = 0; s < STATES; s++) {
        fresh[s] = State::empty();
#if defined(STARTS) && (ABSORB || EMIT)
        fresh[s].start(results_of(s));
#endif
        states[s] = earlier_runs[s] = fresh[s];
    }
#if ABSORB
    uint32 taken = 0;
    if (active)
        each_pack(call, g, base, lane, lanes, [&](const Inputs &inputs, index_t, int count) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (i < count)
                    states[INNER ? 0 : i].absorb(inputs, i, call);
            if (RUN && ++taken == RUN) {
                taken = 0;
#pragma unroll
                for (int s = 0; s < STATES; s++) {
                    earlier_runs[s].merge(states[s]);
                    states[s] = fresh[s];
                }
            }
        });
#pragma unroll
    for (int s = 0; RUN && s < STATES; s++)
        states[s].merge(earlier_runs[s]);
#else
    // A launch that only applies reads one merged state, and needs no more merging.
    const State *saved = (const State *)(call.scratch + g.saved_from);
    if (active)
#pragma unroll 4
        for (index_t slice = EMIT ? lane : 0; slice < index_t(g.saved_count); slice += lanes)
#pragma unroll
            for (int s = 0; s < STATES; s++) {
                State next = saved[(slice * index_t(g.kept_count) + kept) * STATES + s];
                if (EMIT)
                    states[s].merge(next);
                else
                    states[s] = next;
            }
#endif

#pragma unroll
    for (int s = 0; s < STATES; s++) {
        if (ABSORB || EMIT)
            merge_lanes(states[s], 1 << spacing_log2, lanes);
        if (EMIT)
            states[s].settle(g.elements, call);
        if (!active || lane != 0)
            continue;
#if EMIT
        Results results = results_of(s);
        if (ABSORB || !APPLY || blockIdx.y == 0) // Where every slice merges, the first one emits.
            states[s].emit(results, call);
#endif
#if SAVE
        State *target = (State *)(call.scratch + g.saved_to);
        target[(blockIdx.y * index_t(g.kept_count) + kept) * STATES + s] = states[s];
#endif
    }
#if PACKED
#define X(name) \
    packed_##name.write(call.name + base[name##_operand]);
    if (active && lane == 0) {
        RESULTS(X)
    }
#undef X
#endif

#if APPLY
    if (active)
        each_pack(call, g, base, lane, lanes, [&](const Inputs &inputs, index_t target, int count) {
            value_t values[WIDTH];
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                values[i] = scaled(states[INNER ? 0 : i].apply(inputs, i, call), call);
            store<out_access>(call.out, target, g.steps[OPERANDS - 1],
                                        count, values, call);
        });
#endif
}

static_assert(sizeof(State) <= STATE_BYTES, "the workspace is sized for smaller states");
