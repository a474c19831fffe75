// The average of a window that hangs over the input, for reduction.cu.
//
// NAMES declares x; `inside`, whether the tap meets the input; and `counts`, whether it divides.

struct State {
    value_t total;
    index_t count;

    static State empty() { return {0, 0}; }
    void merge(State other) { total += other.total, count += other.count; }
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        merge({inside ? x : value_t(0), counts});
    }
    void settle(int64, const Call &) { total /= count; }
    template <class Results> void emit(Results &results, const Call &) const { results.out = total; }
};
