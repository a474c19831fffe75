// Puts right what cuDNN's classic calls give for a row that is all one infinity: a finite number.
// A thread takes one row, and nearly always leaves at its first element.
//
// The operands are x and the result. Defined by reduction.py: KEPT_RANK; REDUCED_RANK; TYPE;
// BOUND, that infinity; and RESULT, what every element of the row's result should be.

struct Geometry {
    Walk<KEPT_RANK> kept;
    Walk<REDUCED_RANK> reduced;
    int64 rows, length;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Call call, const Geometry g)
{
    index_t row = index_t(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= index_t(g.rows))
        return;
    auto element = [&](int operand, index_t place) {
        index_t offsets[OPERANDS] = {};
        g.kept.add_offsets(row, offsets);
        g.reduced.add_offsets(place, offsets);
        return (TYPE *)call.pointers[operand] + offsets[operand];
    };
    for (index_t place = 0; place < index_t(g.length); place++)
        if (widen(*element(0, place)) != BOUND)
            return;
    for (index_t place = 0; place < index_t(g.length); place++)
        narrow(*element(1, place), RESULT);
}
