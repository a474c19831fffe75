// Layer or RMS norm, or its gradients, where a row fits in the registers of LANES threads. Each
// array then crosses the bus once. The full-sized result is the last operand.
//
// Defined by kernel_rows.py: RANK, of the axes that count the rows; LANES; PACKS, which each thread
// holds; CENTRED; and BACKWARD, with which comes PARAMETERS,
// whether the sums for scale and bias are wanted.

// The values of operands that were left out. NAME_INPUTS hides these with the ones that were given.
constexpr value_t scale = 1, bias = 0, mean = 0;
constexpr int ROWS = THREADS / LANES, OUT = OPERANDS - 1;

struct Geometry {
    OffsetCalculator<RANK> rows;
    int64 steps[OPERANDS];
    int64 row_count, packs;
};

#define EACH_PACK(p) \
    _Pragma("unroll") for (int p = 0; p < PACKS; p++) if (row.has(p))
#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < WIDTH; lane++)

// This thread's share of one row. A row past the last has no packs.
struct Row {
    index_t base[OPERANDS] = {};
    int packs;

    Row(const Geometry &g, index_t number)
    {
        bool exists = number < index_t(g.row_count);
        packs = exists ? g.packs : 0;
        g.rows.add_offsets(exists ? number : 0, base);
    }

    static int start(int p) { return (threadIdx.x % LANES + p * LANES) * WIDTH; }
    bool has(int p) const { return start(p) < packs * WIDTH; }

    // Only the inputs that the caller goes on to use are loaded.
    Inputs read(const Call &call, const Geometry &g, int p) const
    {
        index_t offsets[OPERANDS];
#pragma unroll
        for (int o = 0; o < OPERANDS; o++)
            offsets[o] = base[o] + start(p) * index_t(g.steps[o]);
        Inputs inputs;
        inputs.read(call, offsets, g.steps, WIDTH);
        return inputs;
    }

    void write(const Call &call, const Geometry &g, int p, value_t (&values)[WIDTH]) const
    {
        index_t step = g.steps[OUT];
        store<out_access>(call.out, base[OUT] + start(p) * step, step, WIDTH, values, call);
    }
};

// Turns each thread's sums into the means over its row. Calls alternate `turn`, which saves a barrier.
template <int COUNT> void average(value_t (&sums)[COUNT], const Geometry &g, int turn)
{
    __shared__ value_t shared[2][COUNT][THREADS / 32];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
#pragma unroll
        for (int distance = 1; distance < LANES && distance < 32; distance *= 2)
            sums[i] += __shfl_xor_sync(~0u, sums[i], distance);
        if (LANES > 32 && threadIdx.x % 32 == 0)
            shared[turn][i][threadIdx.x / 32] = sums[i];
    }
    if (LANES > 32)
        __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if (LANES > 32)
            sums[i] = 0;
#pragma unroll
        for (int warp = 0; LANES > 32 && warp < LANES / 32; warp++)
            sums[i] += shared[turn][i][threadIdx.x / LANES * (LANES / 32) + warp];
        sums[i] /= value_t(int(g.packs) * WIDTH);
    }
}

#if !BACKWARD

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    Row row(g, index_t(blockIdx.x) * ROWS + threadIdx.x / LANES);
    Inputs held[PACKS];
    EACH_PACK(p) held[p] = row.read(call, g, p);

    value_t centre = 0, variance[1] = {};
    if (CENTRED) {
        // Distances from the row's first element keep the digits of a large mean, and make that of a
        // constant row exact. Any other mean is smaller than they are, and x itself sums to it better.
        const value_t first = widen(call.x[row.base[0]]);
        const value_t origin = isfinite(first) ? first : 0;
        value_t means[2] = {};
        EACH_PACK(p) EACH_LANE {
            means[0] += widen(held[p].x.lanes[lane]);
            means[1] += widen(held[p].x.lanes[lane]) - origin;
        }
        average(means, g, 0);
        centre = 16 * fabs(means[1]) < fabs(means[0]) ? origin + means[1] : means[0];
    }
    EACH_PACK(p) EACH_LANE {
        value_t distance = widen(held[p].x.lanes[lane]) - centre;
        variance[0] += distance * distance;
    }
    average(variance, g, 1);
    value_t gain = rsqrt(variance[0] + value_t(call.eps));

    if (row.packs && threadIdx.x % LANES == 0) {
#if CENTRED
        call.mean[row.base[mean_operand]] = centre;
#endif
        call.inverse[row.base[inverse_operand]] = gain;
    }
    EACH_PACK(p) {
        Inputs inputs = row.read(call, g, p);
        inputs.x = held[p].x;
        value_t values[WIDTH];
        EACH_LANE {
            NAME_INPUTS
            values[lane] = (x - centre) * gain * scale + bias;
        }
        row.write(call, g, p, values);
    }
}

#else

// A block goes on from row to row, so that it can keep the sums for scale and bias in registers.
// It leaves them in the parts, with one row for each of its ROWS, to be added up afterwards.
extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS)
    KERNEL(const Call call, const Geometry g)
{
    const index_t own = index_t(blockIdx.x) * ROWS + threadIdx.x / LANES, leap = gridDim.x * ROWS;
    value_t dscale[PACKS][WIDTH] = {}, dbias[PACKS][WIDTH] = {};
    Inputs held[PACKS];
    auto fetch = [&](const Row &row) { EACH_PACK(p) held[p] = row.read(call, g, p); };
    fetch(Row(g, own));

    int turn = 0;
    for (index_t done = 0; done + blockIdx.x * ROWS < g.row_count; done += leap, turn ^= 1) {
        Row row(g, own + done);
        value_t units[PACKS][WIDTH], pulls[PACKS][WIDTH], means[2] = {};
        const value_t gain = widen(held[0].inverse.lanes[0]);
        EACH_PACK(p) {
            Inputs inputs = row.read(call, g, p);
            inputs.x = held[p].x;
            inputs.dy = held[p].dy;
#if CENTRED
            inputs.mean = held[0].mean;
#endif
            EACH_LANE {
                NAME_INPUTS
                value_t unit = units[p][lane] = (value_t(x) - mean) * gain;
                value_t pull = pulls[p][lane] = value_t(dy) * scale;
                means[0] += pull * unit;
                means[1] += CENTRED ? pull : 0;
                dscale[p][lane] += dy * unit;
                dbias[p][lane] += dy;
            }
        }
        fetch(Row(g, own + done + leap)); // It arrives while this row is summed and written.
        average(means, g, turn);
        EACH_PACK(p) {
            value_t values[WIDTH];
            EACH_LANE values[lane] = (pulls[p][lane] - means[1] - units[p][lane] * means[0]) * gain;
            row.write(call, g, p, values);
        }
    }

#if PARAMETERS
    Row row(g, own);
    EACH_PACK(p) {
        index_t offset = own * row.packs * WIDTH + row.start(p);
        store<VECTOR>(call.dscale_parts, offset, 1, WIDTH, dscale[p], call);
#if CENTRED
        store<VECTOR>(call.dbias_parts, offset, 1, WIDTH, dbias[p], call);
#endif
    }
#endif
}

#endif
