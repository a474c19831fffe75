// The CTC loss and its gradient, in up to four launches of one kernel. Sums have a fixed order.
//
// A label of L symbols has 2 L + 1 states: a blank around each symbol.

// Log probabilities of paths grow with the steps, so they are summed in double whatever x is.
// Only their differences go through exp and log.
//
// For the gradient, two blocks walk a sample from its two ends. Each sets half of the table
// `passing` in one launch, and adds to the other's half in the next.
enum Phase { NORMALISERS, FIRST_HALVES, SECOND_HALVES, GRADIENT };

struct Geometry {
    int64 phase, steps, batch, classes, width, blank, gradient;
    int64 x[3], dx[3], labels[2], lengths, label_lengths, loss; // Strides.
    int64 has_lengths, has_label_lengths;
    // Places in the workspace, in bytes. The normalisers come first.
    int64 totals, arrivals, passing, links;
};

constexpr int WARP = 32;

template <class T, class F> T across_warp(T value, F combine)
{
    for (int distance = WARP / 2; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    return value;
}

inline value_t warp_sum(value_t v) { return across_warp(v, [](auto a, auto b) { return a + b; }); }
template <class T> T warp_max(T value)
{
    return across_warp(value, [](auto a, auto b) { return maximum(a, b); });
}

inline double log_sum(double a, double b, double c)
{
    const double high = maximum(a, b), top = maximum(high, c);
    const value_t low = minimum(a, b) - top, middle = minimum(high, c) - top;
    return top == -INFINITY ? top : top + log1p(exp(low) + exp(middle));
}

struct Sample {
    const Call &call;
    const Geometry &g;
    int64 n, length, count;

    Sample(const Call &call, const Geometry &g, int64 n) : call(call), g(g), n(n)
    {
        length = g.has_lengths ? call.lengths[n * g.lengths] : g.steps;
        count = g.width;
        if (g.has_label_lengths)
            count = call.label_lengths[n * g.label_lengths];
    }

    int64 symbol(int64 i) const
    {
        return call.labels[n * g.labels[0] + i * g.labels[1]];
    }
    value_t x(int64 t, int64 a) const
    {
        return widen(call.x[t * g.x[0] + n * g.x[1] + a * g.x[2]]);
    }
    // A step's greatest score, and the log of the sum of exp(score - greatest). Their sum would lose
    // the second beside a large first.
    value_t *normalisers(int64 t) const { return (value_t *)call.scratch + 2 * (n * g.steps + t); }

    value_t log_probability(int64 t, int64 a) const
    {
        return x(t, a) - normalisers(t)[0] - normalisers(t)[1];
    }

    // The log probability of the label. Then 1 for a sample that is in range, or else 0.
    double *totals() const { return (double *)(call.scratch + g.totals) + 2 * n; }

    // The log probabilities of arriving in each state before a step emits. A walk has two rows.
    double *arrivals(bool from_end, int64 step) const
    {
        int64 row = 2 * (n * gridDim.y + from_end) + step % 2;
        return (double *)(call.scratch + g.arrivals) + row * (2 * g.width + 1);
    }

    // For each state at time t, the sum of the arrivals from the start and from the end.
    double *passing(int64 t) const
    {
        return (double *)(call.scratch + g.passing) + (n * g.steps + t) * (2 * g.width + 1);
    }

    // For each symbol, the next place that has it, or `count`; and whether this place is its first.
    int32 *links(int64 i) const
    {
        return (int32 *)(call.scratch + g.links) + 2 * (n * g.width + i);
    }
};

inline void normalise(const Sample &s, int64 t, int lane)
{
    value_t top = -INFINITY, sum = 0;
    for (int64 a = lane; a < s.g.classes; a += WARP)
        top = maximum(top, s.x(t, a));
    top = warp_max(top);
    for (int64 a = lane; a < s.g.classes; a += WARP)
        sum += exp(s.x(t, a) - top);
    sum = warp_sum(sum);
    if (lane == 0)
        s.normalisers(t)[0] = top, s.normalisers(t)[1] = log(sum);
}

inline void link_symbols(const Sample &s)
{
    for (int64 i = threadIdx.x; i < s.count; i += THREADS) {
        int64 next = i + 1, previous = i - 1, symbol = s.symbol(i);
        while (next < s.count && s.symbol(next) != symbol)
            next++;
        while (previous >= 0 && s.symbol(previous) != symbol)
            previous--;
        s.links(i)[0] = next;
        s.links(i)[1] = previous < 0;
    }
}

// One block walks half of one sample in one direction, or all of it where no gradient is wanted.
inline void walk_paths(const Sample &s, bool from_end)
{
    const Geometry &g = s.g;
    bool bad = s.length < 0 || s.length > g.steps || s.count < 0 || s.count > g.width;
    for (int64 i = threadIdx.x; !bad && i < s.count; i += THREADS)
        bad = s.symbol(i) < 0 || s.symbol(i) >= g.classes || s.symbol(i) == g.blank;
    bad = __syncthreads_or(bad);

    // Both steps and states are counted in the direction of the walk.
    const int64 states = 2 * s.count + 1;
    auto time = [&](int64 step) { return from_end ? s.length - 1 - step : step; };
    auto place = [&](int64 state) { return from_end ? states - 1 - state : state; };
    auto symbol = [&](int64 state) { return state % 2 ? s.symbol(place(state) / 2) : g.blank; };
    auto leaving = [&](int64 step, int64 state) -> double {
        if (state < 0)
            return -INFINITY;
        return s.arrivals(from_end, step)[state] + s.log_probability(time(step), symbol(state));
    };
    const bool finishes = g.phase == SECOND_HALVES;
    const int64 middle = g.gradient ? (s.length + from_end) / 2 : 0;
    for (int64 step = finishes ? middle : 0; !bad && step < (finishes ? s.length : middle); step++) {
        for (int64 state = threadIdx.x; state < states; state += THREADS) {
            double arrival = state < 2 ? 0 : -INFINITY;
            if (step) {
                bool skips = state >= 2 && symbol(state) != symbol(state - 2);
                arrival = log_sum(leaving(step - 1, state), leaving(step - 1, state - 1),
                                  leaving(step - 1, skips ? state - 2 : -1));
            }
            s.arrivals(from_end, step)[state] = arrival;
            if (g.gradient && finishes)
                atomicAdd(s.passing(time(step)) + place(state), arrival); // It waits for no load.
            else if (g.gradient)
                s.passing(time(step))[place(state)] = arrival;
        }
        __syncthreads();
    }

    if (finishes && from_end && !bad)
        link_symbols(s);
    if (finishes && !from_end && threadIdx.x == 0) {
        double total = bad ? NAN : s.count ? -INFINITY : 0;
        if (int64 last = s.length - 1; !bad && last >= 0)
            total = log_sum(leaving(last, states - 1), leaving(last, states - 2), -INFINITY);
        s.totals()[0] = total;
        s.totals()[1] = !bad;
        s.call.loss[s.n * g.loss] = total >= 0 ? 0 : -total;
    }
}

// The softmax, less the share of the paths that emit each class at this step.
inline void differentiate(const Sample &s, int64 t, int lane)
{
    const Geometry &g = s.g;
    auto write = [&](int64 a, value_t value) {
        narrow(s.call.dx[t * g.dx[0] + s.n * g.dx[1] + a * g.dx[2]], value);
    };
    const double total = s.totals()[0];
    const bool bad = !s.totals()[1] || (t < s.length && total != total);
    const bool idle = bad || t >= s.length || total == -INFINITY;
    for (int64 a = lane; a < g.classes; a += WARP)
        write(a, bad ? NAN : idle ? 0 : exp(s.log_probability(t, a)));
    if (idle)
        return;

    // Each step is normalised by its own sum. The rounding errors of a long walk then cancel.
    auto through = [&](int64 state) {
        value_t emitted = s.log_probability(t, state % 2 ? s.symbol(state / 2) : g.blank);
        return s.passing(t)[state] + emitted;
    };
    double top = -INFINITY;
    value_t sum = 0, blanks = 0;
    for (int64 state = lane; state <= 2 * s.count; state += WARP)
        top = maximum(top, through(state));
    top = warp_max(top);
    for (int64 state = lane; state <= 2 * s.count; state += WARP) {
        value_t share = exp(value_t(through(state) - top));
        sum += share;
        blanks += state % 2 ? 0 : share;
    }
    sum = warp_sum(sum);
    blanks = warp_sum(blanks);
    __syncwarp(); // Other lanes wrote the softmax that is overwritten here.
    if (lane == 0)
        write(g.blank, exp(s.log_probability(t, g.blank)) - blanks / sum);
    for (int64 first = lane; first < s.count; first += WARP) {
        if (!s.links(first)[1])
            continue;
        value_t share = 0;
        for (int64 i = first; i < s.count; i = s.links(i)[0])
            share += exp(value_t(through(2 * i + 1) - top));
        write(s.symbol(first), exp(s.log_probability(t, s.symbol(first))) - share / sum);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL(const __grid_constant__ Call call, const __grid_constant__ Geometry g)
{
    if (g.phase == FIRST_HALVES || g.phase == SECOND_HALVES)
        return walk_paths(Sample(call, g, blockIdx.x), blockIdx.y);
    // A warp takes one step of one sample.
    int64 row = (int64(blockIdx.x) * THREADS + threadIdx.x) / WARP;
    if (row >= g.steps * g.batch)
        return;
    Sample sample(call, g, row % g.batch);
    if (g.phase == GRADIENT)
        differentiate(sample, row / g.batch, threadIdx.x % WARP);
    else if (row / g.batch < sample.length)
        normalise(sample, row / g.batch, threadIdx.x % WARP);
}
