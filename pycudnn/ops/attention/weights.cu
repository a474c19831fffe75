// A block's attention weights, for reduction.cu: the softmax of its products, scaled, biased and
// masked. As separate operations these would each pass over the block, which is most of the time.
//
// Defined by block_kernels.py: SEEN and BIAS, expressions of the inputs; and STATS.

// The fma fixes the score's rounding. The compiler would contract a plain product into
// `score - peak`, where the greatest score would then differ from the peak by its rounding error.
inline value_t score_of(const Inputs &inputs, int lane, const Call &call)
{
    NAME_INPUTS
    return SEEN ? fma(x, value_t(call.scale), value_t(BIAS)) : value_t(-INFINITY);
}

struct State {
    value_t peak, sum;

    static State empty() { return {LOWEST, 0}; }
    void merge(State other)
    {
        value_t rise = other.peak - peak, ratio = exp(-fabs(rise));
        sum = rise > 0 ? sum * ratio + other.sum : other.sum * ratio + sum;
        peak = fmax(peak, other.peak);
    }
    void absorb(const Inputs &inputs, int lane, const Call &call)
    {
        merge({score_of(inputs, lane, call), 1});
    }
    // From here on `sum` is its reciprocal, or 0 for a query that sees no key.
    void settle(int64, const Call &) { sum = peak == INFINITY ? NAN : sum == 0 ? 0 : 1 / sum; }
    template <class Results> void emit(Results &results, const Call &) const
    {
#if STATS
        results.stats = sum == 0 ? value_t(-INFINITY) : peak - log(sum);
#endif
    }
    value_t apply(const Inputs &inputs, int lane, const Call &call) const
    {
        return exp(score_of(inputs, lane, call) - peak) * sum;
    }
};
