// The mean and variance of x, and x normalised by them, for reduction.cu.
//
// Defined by kernel.py: CENTRED, whether the mean is taken out; RUNNING, whether there are running
// statistics; and KEPT_SCALE and KEPT_BIAS, which read those two where each state has its own.
//
// kernel_groups.py takes the statistics in two steps. With TO_PARTS a state is emitted as it is, but
// divided by its count. With FROM_PARTS the inputs are such states, whose centres are x.

// The values of operands that were left out. NAME_INPUTS hides these with the ones that were given.
constexpr value_t scale = 1, bias = 0;

inline float rough_reciprocal(float value) { return __fdividef(1.f, value); }
inline double rough_reciprocal(double value) { return __fdividef(1.f, float(value)); }

// The sums are of distances from a centre that stays near the mean, so that they do not cancel.
// The centre need not be exact, and so no element costs a division.
struct State {
    union { value_t count, offset; }; // The second name of each holds once the state is settled.
    value_t centre;
    union { value_t sum, gain; };
    union { value_t squares, variance; };
    value_t plain; // The sum of x itself.

    static State empty() { return {}; }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
#ifdef FROM_PARTS
        merge({{1}, x, {part_sum}, {part_squares}, x + part_sum});
#else
        if (CENTRED && (!INNER || lane == 0) && count == 0 && isfinite(x))
            centre = x;
        value_t distance = CENTRED ? x - centre : x;
        squares += distance * distance;
        if (CENTRED) {
            count += 1;
            sum += distance;
            plain += x;
        }
#endif
    }

    void recentre(value_t to)
    {
        value_t step = centre - to, moved = sum + count * step;
        squares += step * (sum + moved);
        sum = moved;
        centre = to;
    }

    void merge(State other)
    {
        if (CENTRED) {
            value_t from = count == 0 ? other.centre : centre;
            value_t total = sum + other.sum + other.count * (other.centre - from);
            value_t mean = from + total * rough_reciprocal(count + other.count);
            recentre(isfinite(mean) ? mean : from);
            other.recentre(centre);
            count += other.count;
            sum += other.sum;
            plain += other.plain;
        }
        squares += other.squares;
    }

    // A mean near zero is smaller than the distances are, and the plain sum has more of its digits.
    void refine_mean(value_t share)
    {
        value_t mean = plain * share, rest = sum * share;
        if (CENTRED && 16 * mean * mean < squares * share - rest * rest) {
            recentre(mean);
            sum = 0;
        }
    }

#ifdef TO_PARTS
    void settle(int64 elements, const Call &)
    {
        count = elements;
        refine_mean(1 / count);
    }

    template <class Results> void emit(Results &results, const Call &) const
    {
        results.part_centre = centre;
        results.part_sum = sum / count;
        results.part_squares = squares / count;
    }
#else
    void settle(int64 elements, const Call &call)
    {
        value_t share = 1 / value_t(elements);
        refine_mean(share);
        value_t rest = sum * share, spread = squares * share - rest * rest;
        centre += rest;
        variance = spread < 0 ? 0 : spread;
        gain = rsqrt(variance + value_t(call.eps));
        count = elements;
    }

    template <class Results> void emit(Results &results, const Call &call)
    {
        results.inverse = gain;
#if CENTRED
        results.mean = centre;
#endif
#if RUNNING
        value_t momentum = call.momentum, keep = 1 - call.momentum;
        value_t unbiased = variance * (count / (count - 1));
        results.running_mean = keep * results.running_mean.old() + momentum * centre;
        results.running_var = keep * results.running_var.old() + momentum * unbiased;
#endif
#if defined(KEPT_SCALE) && !APPLY
        gain *= KEPT_SCALE;
        offset = KEPT_BIAS;
#endif
    }
#endif

    value_t apply(const Inputs &inputs, int lane, const Call &) const
    {
        NAME_INPUTS
#if defined(KEPT_SCALE) && !EMIT
        // Reading scale and bias again for each pack would cost more than reading x does.
        return (x - centre) * gain + offset;
#else
        return (x - centre) * gain * scale + bias;
#endif
    }
};
