// The gradient of a norm for x, for reduction.cu.
//
// Defined by kernel.py: CENTRED; ORIGIN(mean, inverse), from which x is measured in a sum;
// KEPT_SCALE, which reads the scale where each state has its own; and PARAMETERS, whether the two sums
// are also the gradients of scale and bias.

// The values of operands that were left out. NAME_INPUTS hides these with the ones that were given.
constexpr value_t scale = 1, mean = 0;

#ifdef KEPT_SCALE
constexpr bool SCALE_IS_KEPT = true;
#else
constexpr bool SCALE_IS_KEPT = false;
#endif

struct State {
    value_t total, product;        // The sums of dy, and of dy times x - centre.
    value_t centre;                // The origin, and for a launch that only applies, the mean.
    union { value_t lost, gain; }; // Once settled, the reciprocal of the count until `emit`.

    static State empty() { return {}; }

#if CENTRED
#define STARTS
    template <class Results> void start(const Results &results)
    {
        centre = ORIGIN(results.kept_mean.old(), results.kept_inverse.old());
    }
#endif

    value_t product_about(value_t mean) const
    {
        return mean == centre ? product : product - (mean - centre) * total;
    }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        value_t pull = SCALE_IS_KEPT ? dy : value_t(dy) * scale;
        if (CENTRED)
            add(total, lost, pull);
        product += pull * (value_t(x) - centre);
    }

    void merge(State other)
    {
        if (CENTRED) {
            total += other.total;
            lost += other.lost;
        }
        product += other.product;
    }

    void settle(int64 elements, const Call &)
    {
        total = restored(total, lost);
        gain = 1 / value_t(elements);
    }

    template <class Results> void emit(Results &results, const Call &)
    {
#ifdef KEPT_SCALE
        value_t mean = results.kept_mean.old(), inverse = results.kept_inverse.old();
#if PARAMETERS
        results.dscale = product_about(mean) * inverse;
        results.dbias = total;
#endif
#if !APPLY
        product = product_about(mean) * (gain * inverse * inverse);
        total *= gain;
        centre = mean;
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
        value_t slope = (CENTRED ? product_about(mean) : product) * gain * inverse * inverse;
        value_t along = total * gain + (value_t(x) - mean) * slope;
        return SCALE_IS_KEPT ? (dy - along) * (value_t(inverse) * scale)
                             : (value_t(dy) * scale - along) * inverse;
    }
};
