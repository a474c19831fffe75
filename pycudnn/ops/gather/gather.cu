// Gathers, and their gradient.
//
// The operands are x (or dx) at index 0, the indices, and y (or dy). Defined by kernel.py:
// BACKWARD; RANK; and what each half of this file names.

enum { TABLE, INDICES, GATHERED };

#if !BACKWARD

// Also defined: UNROLL and MARKER.

struct Geometry {
    OffsetCalculator<RANK> offsets; // In packs.
    int64 steps[OPERANDS];
    int64 packs;
    Table table;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x, packs = g.packs;
    index_t offsets[UNROLL][OPERANDS] = {};
    Pack<indices_t> indices[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        // Past the end a thread reads the last pack again, so no branch holds the loads apart.
        g.offsets.add_offsets(min(first + u * THREADS, packs - 1), offsets[u]);
        indices[u] = load<indices_access>(call.indices, offsets[u][INDICES], g.steps[INDICES], WIDTH);
    }
    Pack<x_t> read[UNROLL];
    bool found[UNROLL][WIDTH];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            index_t offset = offsets[u][TABLE] + lane * index_t(g.steps[TABLE]);
            found[u][lane] = g.table.move(offset, indices[u].lanes[lane]);
            if (indices_access != SAME)
                read[u].lanes[lane] = call.x[offset];
            else if (lane == 0)
                read[u] = load<x_access>(call.x, offset, g.steps[TABLE], WIDTH);
        }
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        value_t marker = value_t(MARKER), values[WIDTH];
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            values[lane] = scaled(found[u][lane] ? widen(read[u].lanes[lane]) : marker, call);
        if (first + u * THREADS < packs)
            store<y_access>(call.y, offsets[u][GATHERED], g.steps[GATHERED], WIDTH, values, call);
    }
}

#else

// Adds dy into a dx of value_t. A thread takes one place of `offsets`, and the places of `turns` in
// turn. When those are the indexed axes, no two threads meet, so the order of each sum is fixed.
// The turns may be dealt out to several copies of dx, which are summed later. Without turns, the
// blocks may be dealt out to `spread` copies, so that fewer atomics wait for one address.
// Also defined: TURNS_RANK, and UNROLL, the turns that a thread has in flight.

struct Geometry {
    OffsetCalculator<RANK> offsets;
    OffsetCalculator<TURNS_RANK> turns;
    Divisor threads; // For each copy.
    int64 turn_count, copies, spread, copy_stride;
    Table table;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t thread = index_t(blockIdx.x) * THREADS + threadIdx.x, start[OPERANDS] = {};
    const index_t copy = g.threads.divide(thread), copies = g.copies, turns = g.turn_count;
    if (copy >= copies)
        return;
    g.offsets.add_offsets(thread - copy * index_t(g.threads.value), start);
    start[TABLE] += (copy + index_t(g.spread > 1 ? blockIdx.x % unsigned(g.spread) : 0)) * index_t(g.copy_stride);
    for (index_t first = copy; first < turns; first += copies * UNROLL) {
        index_t targets[UNROLL];
        indices_t indices[UNROLL];
        y_t terms[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            index_t at[OPERANDS] = {start[TABLE], start[INDICES], start[GATHERED]};
            g.turns.add_offsets(min(first + u * copies, turns - 1), at);
            targets[u] = at[TABLE];
            indices[u] = call.indices[at[INDICES]];
            terms[u] = call.y[at[GATHERED]];
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            if (g.table.move(targets[u], indices[u]) && first + u * copies < turns)
                atomicAdd((value_t *)call.x + targets[u], value_t(widen(terms[u])));
    }
}

#endif
