// A matrix product in the type of the arithmetic, with no tensor cores, for any strides.
//
// A block makes one square tile of the result. It passes DEPTH columns of a and rows of b at a time
// through shared memory, and fetches the next while it multiplies. WIDTH is 4.
//
// The operands are a, b and the result. Defined by kernel.py: RANK, of the batch; SIDE, the threads
// along each side of a tile, and PER, the elements that each has there; DEPTH; EDGES, whether any
// tile is cut short; and A_DEEP and B_DEEP, whether packs lie along the summed axis.

constexpr int TILE = SIDE * PER;

// A side is a as (M, K), or b as (N, K).
struct Side { int64 size, stride, depth_stride; };

struct Geometry {
    OffsetCalculator<RANK> batch;
    Divisor column_tiles, row_tiles;
    Side a, b;
    int64 depth, row_stride, column_stride;
};

struct alignas(16) Four { value_t lanes[WIDTH]; };
typedef Four Panel[DEPTH][TILE / WIDTH + 1]; // The padding spreads a column over the banks.

// Carries one side's panels from global memory, through registers, to shared memory.
template <bool DEEP, Access ACCESS> struct TileLoader {
    static constexpr int PACKS = TILE * DEPTH / WIDTH / THREADS;
    static constexpr int ACROSS = (DEEP ? DEPTH : TILE) / WIDTH, APART = THREADS / ACROSS;
    const a_t *next;
    index_t step, apart, onward, room;
    int place, level; // Of this thread's first pack: along the side, and along the summed axis.
    Pack<a_t> held[PACKS];

    TileLoader(const a_t *base, index_t offset, const Side &side, index_t corner)
    {
        int fast = threadIdx.x % ACROSS * WIDTH, slow = threadIdx.x / ACROSS;
        index_t stride = side.stride, depth_stride = side.depth_stride;
        place = DEEP ? slow : fast;
        level = DEEP ? fast : slow;
        next = base + offset + int64(corner + place) * stride +
               int64(level) * depth_stride;
        step = DEEP ? depth_stride : stride;
        apart = APART * (DEEP ? stride : depth_stride);
        onward = DEPTH * depth_stride;
        room = index_t(side.size) - corner - place;
    }

    void fetch(index_t depth_left)
    {
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            index_t along = DEEP ? depth_left - level : room;
            index_t across = (DEEP ? room : depth_left - level) - p * APART;
            int count = !EDGES ? WIDTH : across > 0 ? min(along, index_t(WIDTH)) : 0;
            if (count > 0)
                held[p] = load<ACCESS>(next, p * apart, step, count);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++)
                if (lane >= count)
                    held[p].lanes[lane] = a_t{};
        }
        next += onward;
    }

    void put(Panel &panel) const
    {
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            Four wide;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) {
                wide.lanes[lane] = widen(held[p].lanes[lane]);
                int at = place + p * APART;
                if (DEEP)
                    panel[level + lane][at / WIDTH].lanes[at % WIDTH] = wide.lanes[lane];
            }
            if (!DEEP)
                panel[level + p * APART][place / WIDTH] = wide;
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2) KERNEL(const Call call, const Geometry g)
{
    __shared__ Panel a_panels[2], b_panels[2];
    index_t band = g.column_tiles.divide(blockIdx.x), matrix = g.row_tiles.divide(band);
    index_t left = (blockIdx.x - band * index_t(g.column_tiles.value)) * TILE;
    index_t top = (band - matrix * index_t(g.row_tiles.value)) * TILE;
    index_t offsets[OPERANDS] = {};
    g.batch.add_offsets(matrix, offsets);
    TileLoader<A_DEEP, a_access> a(call.a, offsets[0], g.a, top);
    TileLoader<B_DEEP, b_access> b(call.b, offsets[1], g.b, left);

    // A warp is 4 threads down by 8 across, so that each read of a panel is one transaction.
    int warp = threadIdx.x / 32;
    int down = warp / (SIDE / 8) * 4 + threadIdx.x % 32 / 8;
    int across = warp % (SIDE / 8) * 8 + threadIdx.x % 8;
    constexpr int FOURS = PER / WIDTH;
    value_t sums[PER][FOURS][WIDTH] = {};

    a.fetch(g.depth);
    b.fetch(g.depth);
    int turn = 0;
    for (index_t depth_left = g.depth; depth_left > 0; turn ^= 1) {
        a.put(a_panels[turn]);
        b.put(b_panels[turn]);
        __syncthreads();
        depth_left -= DEPTH;
        if (depth_left > 0) {
            a.fetch(depth_left);
            b.fetch(depth_left);
        }
#pragma unroll
        for (int level = 0; level < DEPTH; level++) {
            Four rows[FOURS], columns[FOURS];
#pragma unroll
            for (int f = 0; f < FOURS; f++) {
                rows[f] = a_panels[turn][level][down + f * SIDE];
                columns[f] = b_panels[turn][level][across + f * SIDE];
            }
#pragma unroll
            for (int i = 0; i < PER; i++)
#pragma unroll
                for (int j = 0; j < PER; j++)
                    sums[i][j / WIDTH][j % WIDTH] +=
                        rows[i / WIDTH].lanes[i % WIDTH] * columns[j / WIDTH].lanes[j % WIDTH];
        }
    }

#pragma unroll
    for (int i = 0; i < PER; i++)
#pragma unroll
        for (int f = 0; f < FOURS; f++) {
            index_t row = top + (down + i / WIDTH * SIDE) * WIDTH + i % WIDTH;
            index_t column = left + (across + f * SIDE) * WIDTH;
            int count = EDGES ? min(index_t(g.b.size) - column, index_t(WIDTH)) : WIDTH;
            if (EDGES && (row >= index_t(g.a.size) || count <= 0))
                continue;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++)
                sums[i][f][lane] = scaled(sums[i][f][lane], call);
            index_t offset =
                offsets[2] + row * index_t(g.row_stride) + column * index_t(g.column_stride);
            store<out_access>(call.out, offset, g.column_stride, count, sums[i][f], call);
        }
}
