// The fold of one number, for reduction.cu.
//
// Defined as expressions: IDENTITY; TERM, of the inputs; COMBINE, of total and next; and FINISH, of
// total and count. It emits the total as `out`, or applies APPLIED, of the total and the inputs.

struct State {
    value_t total;

    static State empty() { return {value_t(IDENTITY)}; }
    void combine(value_t next) { total = COMBINE; }
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        combine(TERM);
    }
    void merge(State other) { combine(other.total); }
    void settle(int64 count, const Call &) { total = FINISH; }
#ifdef APPLIED
    template <class Results> void emit(Results &, const Call &) const {}
    value_t apply(const Inputs &inputs, int lane, const Call &call) const
    {
        NAME_INPUTS
        return APPLIED;
    }
#else
    template <class Results> void emit(Results &results, const Call &) const { results.out = total; }
#endif
};
