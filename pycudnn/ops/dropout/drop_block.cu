// Clears blocks in a mask that is all true. A thread draws for one place where a block fits. Blocks
// may meet, but all write the same value.
//
// The operands are the place's position in C order, and the mask. Defined by kernel.py: RANK.

struct Geometry {
    OffsetCalculator<RANK> corners;
    OffsetCalculator<3> block;
    int64 corner_count, block_size, state_stride;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t corner = index_t(blockIdx.x) * THREADS + threadIdx.x, start[OPERANDS] = {};
    if (corner >= index_t(g.corner_count))
        return;
    g.corners.add_offsets(corner, start);
    uint64 least = ceil(call.rate * call.chance * 4294967296.0);
    if (word_at(key_of(call.state, g.state_stride), start[0]) >> 32 >= least)
        return;
    for (index_t place = 0; place < index_t(g.block_size); place++) {
        index_t at[OPERANDS] = {0, start[1]};
        g.block.add_offsets(place, at);
        call.mask[at[1]] = false;
    }
}
