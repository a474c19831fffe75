// The 2-norm, for reduction.cu, by Blue's method: very large and very small elements are scaled by a
// power of two and summed apart, so that no square overflows or vanishes.

constexpr bool SINGLE = sizeof(value_t) == 4;
constexpr value_t LARGE = SINGLE ? 0x1p40 : 0x1p480, SCALE = SINGLE ? 0x1p88 : 0x1p600;

struct State {
    value_t small, total, large;

    static State empty() { return {}; }

    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        const bool is_large = fabs(x) > LARGE, is_small = fabs(x) < 1 / LARGE;
        const value_t term = x * (is_large ? 1 / SCALE : is_small ? SCALE : 1);
        if (is_large)
            large += term * term;
        else if (is_small)
            small += term * term;
        else
            total += term * term;
    }

    void merge(State other) { small += other.small, total += other.total, large += other.large; }

    void settle(int64, const Call &)
    {
        if (large > 0)
            total = sqrt(large + total / SCALE / SCALE) * SCALE;
        else
            total = total == 0 ? sqrt(small) / SCALE : sqrt(total + small / SCALE / SCALE);
    }

    template <class Results> void emit(Results &results, const Call &) const { results.out = total; }
};
