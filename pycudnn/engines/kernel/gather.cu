// Gathers, and their gradient. problems/gather.py says what an index means.
//
// The operands are x (or dx) at index 0, the indices, and y (or dy). Defined by gather.py:
// BACKWARD; RANK; TYPE; INDICES_TYPE; and what each half of this file names.

enum { TABLE, INDICES, GATHERED };

struct Table {
    int64 size, stride;

    // Whether the index is in range. If not, `offset` stays where a load is safe.
    bool move(index_t &offset, INDICES_TYPE index) const
    {
        uint64 place = uint64(index) + (index < 0 ? size : 0);
        bool found = place < uint64(size);
        offset += (found ? index_t(place) : 0) * index_t(stride);
        return found;
    }
};

#if !BACKWARD

// Also defined: UNROLL; MARKER; X_ACCESS, INDICES_ACCESS and OUT_ACCESS.

struct Geometry {
    Walk<RANK> walk; // In packs.
    int64 steps[OPERANDS];
    int64 packs;
    Table table;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Call call, const Geometry g)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x, packs = g.packs;
    index_t offsets[UNROLL][OPERANDS] = {};
    Pack<INDICES_TYPE> indices[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        // Past the end a thread reads the last pack again, so no branch holds the loads apart.
        g.walk.add_offsets(min(first + u * THREADS, packs - 1), offsets[u]);
        indices[u] = load<INDICES_TYPE, INDICES_ACCESS>(call.pointers[INDICES], offsets[u][INDICES],
                                                        g.steps[INDICES], WIDTH);
    }
    Pack<TYPE> read[UNROLL];
    bool found[UNROLL][WIDTH];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            index_t offset = offsets[u][TABLE] + lane * index_t(g.steps[TABLE]);
            found[u][lane] = g.table.move(offset, indices[u].lanes[lane]);
            if (INDICES_ACCESS != SAME)
                read[u].lanes[lane] = ((const TYPE *)call.pointers[TABLE])[offset];
            else if (lane == 0)
                read[u] = load<TYPE, X_ACCESS>(call.pointers[TABLE], offset, g.steps[TABLE], WIDTH);
        }
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        value_t marker = value_t(MARKER), values[WIDTH];
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            values[lane] = scaled(found[u][lane] ? widen(read[u].lanes[lane]) : marker, call);
        if (first + u * THREADS < packs)
            store<TYPE, OUT_ACCESS>(call.pointers[GATHERED], offsets[u][GATHERED],
                                    g.steps[GATHERED], WIDTH, values, call);
    }
}

#else

// Adds dy into a dx of value_t. A thread takes one place of `walk`, and every place of `turns` in
// turn. When those are the indexed axes, no two threads meet, so the order of each sum is fixed.
// Also defined: TURNS_RANK.

struct Geometry {
    Walk<RANK> walk;
    Walk<TURNS_RANK> turns;
    int64 threads, turn_count;
    Table table;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Call call, const Geometry g)
{
    index_t thread = index_t(blockIdx.x) * THREADS + threadIdx.x, start[OPERANDS] = {};
    if (thread >= index_t(g.threads))
        return;
    g.walk.add_offsets(thread, start);
    for (index_t turn = 0; turn < index_t(g.turn_count); turn++) {
        index_t at[OPERANDS] = {start[TABLE], start[INDICES], start[GATHERED]};
        g.turns.add_offsets(turn, at);
        value_t term = widen(((const TYPE *)call.pointers[0])[at[GATHERED]]);
        if (g.table.move(at[TABLE], ((const INDICES_TYPE *)call.pointers[1])[at[INDICES]]))
            atomicAdd((value_t *)call.pointers[2] + at[TABLE], term);
    }
}

#endif
