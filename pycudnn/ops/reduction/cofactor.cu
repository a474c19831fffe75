// The gradient of a product, for reduction.cu: dy times the product of the other elements.
//
// That is the whole product divided by the element. The exponent is kept apart, since the whole may
// overflow or vanish where the quotient does not. Zeros, infinities and NaN cannot be divided out,
// so they are counted, up to two of each, and only their signs are multiplied in.

struct State {
    int64 exponent;
    value_t mantissa;
    uint8 zeros, infinities, nans;

    static State empty() { return {0, 1}; }

    static State of(value_t x)
    {
        int exponent = 0;
        value_t mantissa = x != 0 && isfinite(x) ? frexp(x, &exponent) : copysign(value_t(1), x);
        return {exponent, mantissa, x == 0, bool(isinf(x)), x != x};
    }

    void merge(State other)
    {
        mantissa *= other.mantissa;
        const bool low = fabs(mantissa) < value_t(0.5);
        mantissa *= low ? 2 : 1;
        exponent += other.exponent - low;
        zeros = min(zeros + other.zeros, 2);
        infinities = min(infinities + other.infinities, 2);
        nans = min(nans + other.nans, 2);
    }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        merge(of(x));
    }

    void settle(int64, const Call &) { exponent = max(min(exponent, 9999ll), -9999ll); }
    template <class Results> void emit(Results &, const Call &) const {}

    value_t apply(const Inputs &inputs, int lane, const Call &) const
    {
        NAME_INPUTS
        const State own = of(x);
        value_t others = mantissa / own.mantissa;
        const bool zero = zeros > own.zeros, infinite = infinities > own.infinities;
        if (nans > own.nans || (zero && infinite))
            return NAN;
        if (zero || infinite)
            return dy * (others * (zero ? 0 : INFINITY));
        return dy * ldexp(others, int(exponent - own.exponent));
    }
};
