// The fold that finds an extreme, for reduction.cu. NaN beats every number.
//
// Defined: KEY, an expression of the inputs; BEATS, > or <; and one of these two.
// EMITTED, statements that write `best` and `mark`, the lowest `position` that holds it. With
// it come BEATS_OR_TIES, and IN_ORDER, whether a thread meets its positions in rising order.
// APPLIED, an expression of the inputs and `share`: 1 / ties where the key is the extreme, else 0.

struct State {
    value_t best;
    index_t mark; // A position, or a number of ties. It is -1 until there has been an element.

    static State empty() { return {value_t(0), -1}; }
    static bool same(value_t a, value_t b) { return a == b || (a != a && b != b); }
    void merge(State other)
    {
        bool tie = same(other.best, best);
        bool wins = mark < 0 || other.best BEATS best || (other.best != other.best && !tie);
        if (other.mark < 0)
            return;
        if (wins)
            *this = other;
#ifdef APPLIED
        else if (tie)
            mark += other.mark;
#else
        else if (tie && other.mark < mark) // The two zeros tie, so `best` must go with its mark.
            *this = other;
#endif
    }
    void settle(int64, const Call &) {}

#ifdef APPLIED
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        merge({value_t(KEY), 1});
    }
    template <class Results> void emit(Results &, const Call &) const {}
    value_t apply(const Inputs &inputs, int lane, const Call &call) const
    {
        NAME_INPUTS
        value_t share = same(KEY, best) ? 1 / value_t(mark) : 0;
        return APPLIED;
    }
#else
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        NAME_INPUTS
        if (!IN_ORDER)
            return merge({value_t(KEY), position});
        bool wins = (!(best BEATS_OR_TIES value_t(KEY)) & (best == best)) | (mark < 0);
        best = wins ? value_t(KEY) : best;
        mark = wins ? position : mark;
    }
    template <class Results> void emit(Results &results, const Call &) const { EMITTED }
#endif
};
