// A product with one row or one column, for reduction.cu: a dot product for each result, and then
// the epilogue. Such a call is one pass over a matrix, and cuBLASLt adds microseconds to it.
//
// Defined by dots.py: ADDENDS, terms that read `results`; and perhaps ACTIVATION.

struct State {
    value_t total;

    static State empty() { return {0}; }
    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        total += a * b;
    }
    void merge(State other) { total += other.total; }
    void settle(int64, const Call &) {}
    template <class Results> void emit(Results &results, const Call &call) const
    {
#ifdef ACTIVATION
        results.out = activate(total ADDENDS, call.coef);
#else
        results.out = total ADDENDS;
#endif
    }
};
