// The gradients of a norm for its scale and bias, for reduction.cu.
//
// Defined by the plan, as expressions of the inputs: FOR_SCALE and perhaps FOR_BIAS, the terms of
// the two sums.

struct State {
    value_t for_scale, for_bias;

    static State empty() { return {}; }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        for_scale += FOR_SCALE;
#ifdef FOR_BIAS
        for_bias += FOR_BIAS;
#endif
    }

    void merge(State other)
    {
        for_scale += other.for_scale;
        for_bias += other.for_bias;
    }

    void settle(int64, const Call &) {}

    template <class Results> void emit(Results &results, const Call &) const
    {
        results.dscale = for_scale;
#ifdef FOR_BIAS
        results.dbias = for_bias;
#endif
    }
};
