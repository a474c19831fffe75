// The gradient of a norm for x, for reduction.cu.
//
// Defined by kernel.py: CENTRED; KEPT_SCALE, which reads the scale where each state has its own; and
// PARAMETERS, whether the two sums are also the gradients of scale and bias.

// The values of operands that were left out. NAME_INPUTS hides these with the ones that were given.
constexpr value_t scale = 1, mean = 0;

#ifdef KEPT_SCALE
constexpr bool SCALE_IS_KEPT = true;
#else
constexpr bool SCALE_IS_KEPT = false;
#endif

struct State {
    value_t total, product; // The sums of dy, and of dy times x - mean.
    value_t centre, gain;   // Once settled, `gain` is the reciprocal of the count until `emit`.

    static State empty() { return {}; }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        value_t pull = SCALE_IS_KEPT ? dy : value_t(dy) * scale;
        if (CENTRED)
            total += pull;
        product += pull * (value_t(x) - mean);
    }

    void merge(State other)
    {
        if (CENTRED)
            total += other.total;
        product += other.product;
    }

    void settle(int64 elements, const Call &) { gain = 1 / value_t(elements); }

    template <class Results> void emit(Results &results, const Call &)
    {
#ifdef KEPT_SCALE
        value_t inverse = results.kept_inverse.old();
#if PARAMETERS
        results.dscale = product * inverse;
        results.dbias = total;
#endif
#if !APPLY
        total *= gain;
        product *= gain * inverse * inverse;
        centre = results.kept_mean.old();
        gain = inverse * KEPT_SCALE;
#endif
#endif
    }

    value_t apply(const Inputs &inputs, int lane, const Call &) const
    {
        NAME_INPUTS
        // Reading what is kept again for each pack would cost more than reading x and dy does.
        if (SCALE_IS_KEPT && !EMIT)
            return gain * (dy - total - (x - centre) * product);
        value_t along = total * gain + (value_t(x) - mean) * (product * gain * inverse * inverse);
        return SCALE_IS_KEPT ? (dy - along) * (value_t(inverse) * scale)
                             : (value_t(dy) * scale - along) * inverse;
    }
};
