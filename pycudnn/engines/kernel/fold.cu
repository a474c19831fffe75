// The fold of a plain reduction, for sweep.cu.
//
// Defined by reduction.py, as expressions: IDENTITY; TERM, of the inputs; COMBINE, of a and b; and
// FINISH, of a and count.

struct State {
    value_t a;

    static State empty() { return {value_t(IDENTITY)}; }
    void combine(value_t b) { a = COMBINE; }
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        combine(TERM);
    }
    void merge(State other) { combine(other.a); }
    void settle(int64 count, const Call &) { a = FINISH; }
    template <class Results> void emit(Results &results, const Call &) const { results.out = a; }
};
