// An affine grid, with a thread for each point. A grid of two axes comes with a third of size 1.

struct Geometry {
    int64 batch, rank, align_corners;
    int64 sizes[3], along[3]; // By coordinate: x, y, z.
    int64 per_sample, per_coordinate, theta[3]; // Strides.
};

// Gives a point's (x, y, ..., 1) before the transform, and returns its offset in the grid.
inline int64 locate(const Geometry &g, int64 n, int64 point, value_t (&base)[4])
{
    int64 offset = n * g.per_sample;
#pragma unroll
    for (int j = 0; j < 3; j++) {
        int64 size = g.sizes[j], index = point % size;
        value_t span = max(size - g.align_corners, 1ll);
        base[j] = j == g.rank ? 1 : (2 * index + 1 - size) / span;
        offset += index * g.along[j];
        point /= size;
    }
    base[3] = 1;
    return offset;
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const int64 points = g.sizes[0] * g.sizes[1] * g.sizes[2];
    value_t base[4];
    const int64 thread = int64(blockIdx.x) * THREADS + threadIdx.x, n = thread / points;
    if (n >= g.batch)
        return;
    const int64 offset = locate(g, n, thread % points, base);
    for (int i = 0; i < g.rank; i++) {
        value_t sum = 0;
#pragma unroll
        for (int j = 0; j < 4; j++)
            if (j <= g.rank)
                sum += widen(call.theta[n * g.theta[0] + i * g.theta[1] + j * g.theta[2]]) * base[j];
        value_t values[1] = {scaled(sum, call)};
        store<VECTOR>(call.grid, offset + i * g.per_coordinate, 0, 1, values, call);
    }
}
