// One row of the gradient for theta, for reduction.cu: dgrid summed against (x, y, ..., 1).
//
// Defined by kernel.py: COLUMNS; BASE, a list of that many expressions; and EMITTED.

// Where an index lies between -1 and 1, before the transform.
inline value_t coordinate(index_t index, double last, double scale)
{
    return value_t(index - (index_t(last) - index)) * value_t(scale);
}

struct State {
    value_t sums[COLUMNS];

    static State empty() { return {}; }
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        const value_t base[COLUMNS] = {BASE};
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            sums[j] += grid * base[j];
    }
    void merge(State other)
    {
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            sums[j] += other.sums[j];
    }
    void settle(int64, const Call &) {}
    template <class Results> void emit(Results &results, const Call &) const { EMITTED }
};
