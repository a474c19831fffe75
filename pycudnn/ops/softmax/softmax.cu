// Softmax, for reduction.cu: the greatest element and the sum of exponentials, in one pass.
// Defined: LOG; and EXP, the exponential to use.

struct State {
    value_t peak, sum;

    // Starting from the lowest finite number, -inf needs no case of its own.
    static State empty() { return {value_t(sizeof(value_t) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023), 0}; }
    void merge(State other)
    {
        value_t rise = other.peak - peak, ratio = EXP(-fabs(rise));
        sum = rise > 0 ? sum * ratio + other.sum : other.sum * ratio + sum;
        peak = fmax(peak, other.peak);
    }
    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        merge({x, 1});
    }
    void settle(int64, const Call &) { sum = peak == INFINITY ? NAN : LOG ? log(sum) : 1 / sum; }
    template <class Results> void emit(Results &, const Call &) const {}
    value_t apply(const Inputs &inputs, int lane, const Call &) const
    {
        NAME_INPUTS
        return LOG ? x - peak - sum : EXP(x - peak) * sum;
    }
};
