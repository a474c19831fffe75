// Writes slices of x into out, where indices say. cuDNN has no scatter, and the atomic sums of
// gather.cu cannot make the last of equal indices win.
//
// A `turn` is an index's position among the indices, in C order. A slice is written only if no later
// turn names its place. With few indices, each thread looks through the later ones. With many, two
// launches before this one leave each named place's last turn in `winners`: one clears, one claims.
//
// Defined by scatter.py: STEP; and for a write RANK, UNROLL and whether there are WINNERS.

#define CLEAR 0
#define CLAIM 1
#define WRITE 2

struct Indices {
    int64 count, stride;
    Table places; // Its stride is 1.

    // The place that a turn names, or -1.
    index_t place(const Call &call, index_t turn) const
    {
        index_t found = 0;
        return places.move(found, call.indices[turn * index_t(stride)]) ? found : -1;
    }
};

#if STEP != WRITE

struct Geometry { Indices indices; };

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t turn = index_t(blockIdx.x) * THREADS + threadIdx.x;
    index_t place = turn < index_t(g.indices.count) ? g.indices.place(call, turn) : -1;
    if (place < 0)
        return;
    if (STEP == CLEAR)
        call.winners[place] = 0;
    else
        atomicMax(call.winners + place, winners_t(turn));
}

#else

enum { OUT, SLICES, TURN }; // The operands. out is at index 0.

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs. A pack lies within one slice.
    int64 steps[OPERANDS];
    int64 packs;
    Indices indices;
    int64 place_stride;
};

inline bool is_last(const Call &call, const Indices &indices, index_t turn, index_t place)
{
#if WINNERS
    return call.winners[place] == winners_t(turn);
#else
    bool last = true;
#pragma unroll 4
    for (index_t later = turn + 1; later < index_t(indices.count); later++)
        last &= indices.place(call, later) != place;
    return last;
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x, packs = g.packs;
    index_t offsets[UNROLL][OPERANDS] = {}, places[UNROLL];
    Words<x_t> held[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        // Past the end a thread reads the last pack again, so no branch holds the loads apart.
        g.offsets.add_offsets(min(first + u * THREADS, packs - 1), offsets[u]);
        places[u] = g.indices.place(call, offsets[u][TURN]);
        held[u].pack = load<x_access>(call.x, offsets[u][SLICES], g.steps[SLICES], WIDTH);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        if (first + u * THREADS < packs && places[u] >= 0 &&
            is_last(call, g.indices, offsets[u][TURN], places[u]))
            held[u].write(call.out + offsets[u][OUT] + places[u] * index_t(g.place_stride));
}

static_assert(out_access == VECTOR, "a pack is written as one");

#endif
