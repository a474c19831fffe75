// The gradients of a norm for its scale and bias, for reduction.cu.
//
// Defined by the plan, as expressions of the inputs: FOR_SCALE and perhaps FOR_BIAS, the terms of
// the two sums.

// (x - mean) * inverse, without the rounding of x - mean, which leans one way for a small mean.
inline value_t normalised(value_t x, value_t mean, value_t inverse)
{
    value_t shift = mean * inverse;
    return fma(x, inverse, -shift) - fma(mean, inverse, -shift);
}

struct State {
    value_t for_scale, for_bias, lost;

    static State empty() { return {}; }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        for_scale += FOR_SCALE;
#ifdef FOR_BIAS
        add(for_bias, lost, FOR_BIAS);
#endif
    }

    void merge(State other)
    {
        for_scale += other.for_scale;
        for_bias += other.for_bias;
        lost += other.lost;
    }

    void settle(int64, const Call &) { for_bias = restored(for_bias, lost); }

    template <class Results> void emit(Results &results, const Call &) const
    {
        results.dscale = for_scale;
#ifdef FOR_BIAS
        results.dbias = for_bias;
#endif
    }
};
