// Keeps the best `run` entries of each segment of a line, in order, with a bitonic network in shared
// memory. Both lengths are powers of two. A block's tile is one segment of each of its lines.
//
// The first launch sorts the tile into runs, and later ones read runs. Each pair of runs then becomes
// one, until a segment has only one left. So a small k costs far less than a sort.
//
// Also defined by kernel.py: TILE, and whether the entries are UNSORTED, as they are in that first launch.

struct Geometry {
    Lines lines;
    Divisor line_groups; // A block is one group of lines at one segment.
    int64 segment_log2, run_log2;
    int64 kept; // Of each run.
};

// The runs that are still in play lie `spread` runs apart. This is where their n-th entry is.
inline int slot_of(int n, int run, int spread) { return (n & -run) * spread + (n & (run - 1)); }

// One step of the network, on `entries` entries. Each whose bit `distance` is clear meets the one that
// differs from it in the bits of `partner`, and takes the better of the two.
inline void order_pairs(Entry *tile, int entries, int run, int spread, int distance, int partner)
{
    for (int pair = threadIdx.x; pair < entries / 2; pair += THREADS) {
        int upper = slot_of(slot_of(pair, distance, 2), run, spread), lower = upper ^ partner;
        Entry a = tile[upper], b = tile[lower];
        if (b.beats(a)) {
            tile[upper] = b;
            tile[lower] = a;
        }
    }
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    __shared__ Entry tile[TILE];
    const int segment_log2 = g.segment_log2, run_log2 = g.run_log2;
    const int segment = 1 << segment_log2, run = 1 << run_log2, lines = TILE >> segment_log2;
    const index_t number = g.line_groups.divide(blockIdx.x), line_count = g.lines.count;
    const index_t first_line = (blockIdx.x - number * index_t(g.line_groups.value)) * lines;

    Entry held[TILE / THREADS];
#pragma unroll
    for (int i = 0; i < TILE / THREADS; i++) {
        int slot = threadIdx.x + i * THREADS;
        index_t line = first_line + (slot >> segment_log2);
        index_t at = number * segment + (slot & (segment - 1));
        // Past an end a thread reads the last element again, so no branch holds the loads apart.
        held[i] = g.lines.read(call, min(line, line_count - 1), min(at, index_t(g.lines.length) - 1));
        if (at >= index_t(g.lines.length))
            held[i] = Entry::padding();
    }
#pragma unroll
    for (int i = 0; i < TILE / THREADS; i++)
        tile[threadIdx.x + i * THREADS] = held[i];
    __syncthreads();

    for (int size = 2; UNSORTED && size <= run; size *= 2) {
        order_pairs(tile, TILE, run, 1, size / 2, size - 1);
        for (int distance = size / 4; distance > 0; distance /= 2)
            order_pairs(tile, TILE, run, 1, distance, distance);
    }

    // The better of each entry and its mirror image in the next run are the best of both runs, and
    // they first fall and then rise, which is what the last steps of the network can sort.
    for (int spread = 2, entries = TILE / 2; run * spread <= segment; spread *= 2, entries /= 2) {
        for (int n = threadIdx.x; n < entries; n += THREADS) {
            int slot = slot_of(n, run, spread);
            Entry mirrored = tile[(slot ^ (run - 1)) + run * spread / 2];
            if (mirrored.beats(tile[slot]))
                tile[slot] = mirrored;
        }
        __syncthreads();
        for (int distance = run / 2; distance > 0; distance /= 2)
            order_pairs(tile, entries, run, spread, distance, distance);
    }

    for (int n = threadIdx.x; n < lines * run; n += THREADS) {
        index_t line = first_line + (n >> run_log2);
        int rank = n & (run - 1);
        if (line < line_count && rank < g.kept)
            g.lines.write(call, line, number * run + rank, tile[slot_of(n, run, segment >> run_log2)]);
    }
}
