// Puts right the rows for which cuDNN's classic reductions and softmax give a wrong number.
// A thread takes one row, and nearly always leaves after reading one element.
//
// The operands are x and the result. Defined by kernel.py: KEPT_RANK and REDUCED_RANK; and BOUND,
// an infinity. A row that is all BOUND gets RESULT in every element of its result.

struct Geometry {
    OffsetCalculator<KEPT_RANK> kept;
    OffsetCalculator<REDUCED_RANK> reduced;
    int64 rows, length;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t row = index_t(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= index_t(g.rows))
        return;
    auto element = [&](int operand, index_t place) {
        index_t offsets[OPERANDS] = {};
        g.kept.add_offsets(row, offsets);
        g.reduced.add_offsets(place, offsets);
        return (operand ? call.out : call.x) + offsets[operand];
    };
    for (index_t place = 0; place < index_t(g.length); place++)
        if (widen(*element(0, place)) != BOUND)
            return;
    for (index_t place = 0; place < index_t(g.length); place++)
        narrow(*element(1, place), RESULT);
}
