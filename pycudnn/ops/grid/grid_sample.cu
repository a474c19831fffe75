// Grid sampling, or its gradients. LANES neighbouring threads take one point, and take turns
// through a run of the channels.
//
// Defined by kernel.py: RANK, the spatial axes; TAPS along each; LANES; CUBIC; BACKWARD. The
// backward pass adds to a dx of value_t or double, which starts as zeros.

enum Padding { ZEROS, BORDER, REFLECTION };

// The points of a backward pass add to dx all at once, in any order; or they leave it to a second
// launch, in which a thread takes the points of one channel in turn.
enum Scatter { AT_ONCE, LATER, IN_TURN };

struct Geometry {
    int64 scatter, padding, align_corners, batch, channels, points, run;
    int64 x_sizes[RANK], y_sizes[RANK];
    int64 x[2 + RANK], y[2 + RANK], grid[2 + RANK], dx[2 + RANK], dgrid[2 + RANK]; // Strides.
};

constexpr int NEIGHBOURS = TAPS * TAPS * (RANK == 3 ? TAPS : 1);

// Brings a position inside by the padding rule, and multiplies `slope` by the slope of that.
inline value_t fold(const Geometry &g, value_t at, value_t size, value_t &slope)
{
    if (g.padding == ZEROS)
        return at;
    value_t low = g.align_corners ? 0 : -0.5, span = size - g.align_corners;
    if (g.padding == REFLECTION && span) {
        value_t rest = fmod(fabs(at - low), 2 * span);
        slope *= (at < low) == (rest < span) ? -1 : 1;
        at = low + minimum(rest, 2 * span - rest);
    }
    slope *= at > 0 && at < size - 1;
    return clip(at, value_t(0), size - 1);
}

struct Point {
    int64 y, dgrid;
    bool lost = false;
    // By axis and tap. An index of -1 is outside. A slope is that of the weight, by the coordinate.
    int64 indices[RANK][TAPS];
    value_t weights[RANK][TAPS], slopes[RANK][TAPS];

    Point(const Call &call, const Geometry &g, int64 n, int64 point)
    {
        int64 grid = n * g.grid[0];
        y = n * g.y[0];
        dgrid = n * g.dgrid[0];
#pragma unroll
        for (int axis = RANK - 1; axis >= 0; axis--) {
            int64 index = point % g.y_sizes[axis];
            point /= g.y_sizes[axis];
            y += index * g.y[2 + axis];
            grid += index * g.grid[1 + axis];
            dgrid += index * g.dgrid[1 + axis];
        }
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) {
            int64 offset = grid + (RANK - 1 - axis) * g.grid[1 + RANK];
            find_taps(g, axis, widen(call.grid[offset]));
        }
    }

    void find_taps(const Geometry &g, int axis, value_t coordinate)
    {
        value_t size = g.x_sizes[axis], scale = (size - g.align_corners) / 2;
        value_t at = coordinate * scale + (size - 1) / 2;
        if (TAPS < 4)
            at = fold(g, at, size, scale);
        if (g.padding != REFLECTION) // This changes no result, and tames infinity.
            at = clip(at, value_t(-3), size + 2);
        else if (TAPS == 4 && scale) // Far out, a float cannot tell neighbouring taps apart.
            at = fmod(at, 4 * scale);
        lost |= !isfinite(at);
        value_t nearest = TAPS == 1 ? rint(at) : floor(at);
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) {
            const int step = tap - (TAPS == 4);
            value_t index = nearest + step, d = fabs(at - nearest - step);
            value_t a = CUBIC, weight, slope, unused = 0;
            if (TAPS < 4) {
                weight = TAPS == 1 ? 1 : 1 - d;
                slope = TAPS == 1 ? 0 : -1;
            } else if (tap == 1 || tap == 2) {
                weight = ((a + 2) * d - (a + 3)) * d * d + 1;
                slope = (3 * (a + 2) * d - 2 * (a + 3)) * d;
            } else {
                weight = a * (((d - 5) * d + 8) * d - 4);
                slope = a * ((3 * d - 10) * d + 8);
            }
            if (TAPS == 4)
                index = fold(g, index, size, unused);
            indices[axis][tap] = index >= 0 && index < size ? int64(index) : -1;
            weights[axis][tap] = weight;
            slopes[axis][tap] = (2 * tap < TAPS ? slope : -slope) * scale;
        }
    }

    // Calls visit(offset in x, offset in dx, weight, its slope by each axis) for those inside.
    template <class F> void each_neighbour(const Geometry &g, int64 n, int64 channel, F visit) const
    {
#pragma unroll
        for (int neighbour = 0; neighbour < NEIGHBOURS; neighbour++) {
            int64 x = n * g.x[0] + channel * g.x[1], dx = n * g.dx[0] + channel * g.dx[1];
            value_t weight = 1, by_axis[RANK];
            bool inside = true;
#pragma unroll
            for (int axis = 0, rest = neighbour; axis < RANK; axis++, rest /= TAPS) {
                int tap = rest % TAPS;
                inside &= indices[axis][tap] >= 0;
                x += indices[axis][tap] * g.x[2 + axis];
                dx += indices[axis][tap] * g.dx[2 + axis];
#pragma unroll
                for (int earlier = 0; earlier < axis; earlier++)
                    by_axis[earlier] *= weights[axis][tap];
                by_axis[axis] = weight * slopes[axis][tap];
                weight *= weights[axis][tap];
            }
            if (inside)
                visit(x, dx, weight, by_axis);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL(const __grid_constant__ Call call, const __grid_constant__ Geometry g)
{
    const int64 thread = (int64(blockIdx.x) * THREADS + threadIdx.x) / LANES;
    const int lane = threadIdx.x % LANES;
    const bool in_turn = BACKWARD && g.scatter == IN_TURN;
    const int64 per_sample = in_turn ? g.channels : g.points;
    const int64 n = thread / per_sample, own = thread % per_sample;
    if (n >= g.batch)
        return;
#if BACKWARD
    for (int64 place = in_turn ? 0 : own; place < (in_turn ? g.points : own + 1); place++) {
        const Point point(call, g, n, place);
        value_t sums[RANK] = {};
        for (int64 c = in_turn ? own : lane; c < (in_turn ? own + 1 : g.channels); c += LANES) {
            value_t dy = widen(call.y[point.y + c * g.y[1]]);
            point.each_neighbour(g, n, c, [&](int64 from, int64 to, auto weight, auto slopes) {
                if (g.scatter != LATER)
                    atomicAdd(call.dx + to, dy * weight);
#pragma unroll
                for (int axis = 0; axis < RANK; axis++)
                    sums[axis] += gated(dy * widen(call.x[from]), slopes[axis]);
            });
        }
        dgrid_t *dgrid = call.dgrid + point.dgrid;
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) {
            const unsigned sharers = ((1u << LANES) - 1) << (threadIdx.x % 32 - lane);
#pragma unroll
            for (int distance = LANES / 2; distance; distance /= 2)
                sums[axis] += __shfl_xor_sync(sharers, sums[axis], distance);
            if (!in_turn && !lane)
                narrow(dgrid[(RANK - 1 - axis) * g.dgrid[1 + RANK]], point.lost ? NAN : sums[axis]);
        }
    }
#else
    const Point point(call, g, n, own);
    const int64 end = min((blockIdx.y + 1) * g.run, g.channels);
    for (int64 c = blockIdx.y * g.run + lane; c < end; c += LANES) {
        value_t sum = point.lost ? NAN : 0;
        point.each_neighbour(g, n, c, [&](int64 from, int64, auto weight, auto) {
            sum += widen(call.x[from]) * weight;
        });
        value_t values[1] = {scaled(sum, call)};
        store<VECTOR>(call.y, point.y + c * g.y[1], 0, 1, values, call);
    }
#endif
}
