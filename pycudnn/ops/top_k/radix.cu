// One pass of a radix sort, which orders each line by one byte of its keys and keeps ties as they were.
// Where k is much of a line, a pass for each byte costs less than a merge for each doubling.
//
// A block takes one tile of one line. If a line has several, a launch before this one is COUNTING: it
// leaves how often each digit occurs in each tile. `ends` holds the running sums of those counts, by
// digit and then by tile, which say where the tile's entries of each digit end in the ordered line.
//
// Also defined by radix.py: TILE, COUNTING, and whether there are SEVERAL tiles in a line.

struct Geometry {
    Lines lines;
    Divisor tiles;
    int64 shift, kept;
};

constexpr int DIGITS = 256, WARPS = THREADS / 32, HELD = TILE / THREADS;
static_assert(THREADS == DIGITS, "a thread keeps the totals of one digit");

// The largest key has the lowest digit. Padding has the highest, and so stays at the end of its tile.
inline int digit_of(Entry entry, const Geometry &g) { return ~entry.key >> int(g.shift) & (DIGITS - 1); }

// The lanes of this warp that have the same digit.
inline uint32 peers_of(int digit)
{
    uint32 peers = ~0u;
#pragma unroll
    for (int bit = 1; bit < DIGITS; bit *= 2) {
        const uint32 set = __ballot_sync(~0u, digit & bit);
        peers &= digit & bit ? set : ~set;
    }
    return peers;
}

// The sum over the threads before this one.
inline int sum_before(int own)
{
    __shared__ int totals[WARPS];
    int before = 0;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const int other = __shfl_xor_sync(~0u, own, distance);
        before += threadIdx.x & distance ? other : 0;
        own += other;
    }
    if (threadIdx.x % 32 == 0)
        totals[threadIdx.x / 32] = own;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / 32; warp++)
        before += totals[warp];
    return before;
}

// The second bound caps the registers, so that some blocks load while others rank.
extern "C" __global__ void __launch_bounds__(THREADS, 3) KERNEL(const Call call, const Geometry g)
{
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, first = warp * 32 * HELD + lane;
    const index_t tiles = g.tiles.value, line = g.tiles.divide(blockIdx.x);
    const index_t number = blockIdx.x - line * tiles, start = number * TILE;
    const int present = min(index_t(g.lines.length) - start, index_t(TILE));
    [[maybe_unused]] const index_t own_count = (line * DIGITS + threadIdx.x) * tiles + number;

    Entry held[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        // Past the end a thread reads the last entry again, so no branch holds the loads apart.
        held[i] = g.lines.read(call, line, start + min(first + i * 32, present - 1));
        if (first + i * 32 >= present)
            held[i] = Entry::padding();
    }

#if COUNTING
    // Padding is counted too. It comes last in its line, so it moves no entry's place.
    __shared__ int counts[DIGITS];
    counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < HELD; i++)
        atomicAdd(counts + digit_of(held[i], g), 1);
    __syncthreads();
    call.counts[own_count] = counts[threadIdx.x];
#else
    // For each warp and digit, first how many entries it has, and then the slot of the first of them.
    __shared__ int slots[WARPS][DIGITS];
    __shared__ index_t moves[DIGITS]; // From a slot of the ordered tile to its place in the line.
    __shared__ Entry tile[TILE];
#if SEVERAL
    const index_t end = call.ends[own_count];
#endif
#pragma unroll
    for (int w = 0; w < WARPS; w++)
        slots[w][threadIdx.x] = 0;
    __syncthreads();

    int ranks[HELD]; // Among the warp's entries of the same digit.
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const int digit = digit_of(held[i], g);
        const uint32 peers = peers_of(digit);
        ranks[i] = slots[warp][digit] + __popc(peers & ((1u << lane) - 1));
        __syncwarp();
        if (peers >> lane == 1) // The last of the peers.
            slots[warp][digit] = ranks[i] + 1;
        __syncwarp();
    }
    __syncthreads();

    int total = 0;
#pragma unroll
    for (int w = 0; w < WARPS; w++)
        total += slots[w][threadIdx.x];
    int next = sum_before(total);
#pragma unroll
    for (int w = 0; w < WARPS; w++) {
        const int count = slots[w][threadIdx.x];
        slots[w][threadIdx.x] = next;
        next += count;
    }
#if SEVERAL
    moves[threadIdx.x] = end - next;
#endif
    __syncthreads();

    // Ordering the tile first lets neighbouring threads write to neighbouring places.
#pragma unroll
    for (int i = 0; i < HELD; i++)
        tile[slots[warp][digit_of(held[i], g)] + ranks[i]] = held[i];
    __syncthreads();
#pragma unroll 4
    for (int slot = threadIdx.x; slot < present; slot += THREADS) {
        const Entry entry = tile[slot];
        const index_t place = slot + (SEVERAL ? moves[digit_of(entry, g)] : 0);
        if (place < index_t(g.kept))
            g.lines.write(call, line, place, entry);
    }
#endif
}
