// A sum of dy, for the gradients of the norms. Its mean is taken from each dy again, so where dy is
// mostly its mean, the sum's rounding errors would be all that is left. `lost` collects them.

inline void add(value_t &sum, value_t &lost, value_t term)
{
    value_t next = sum + term;
    lost += term - (next - sum);
    sum = next;
}

// `lost` is NaN once the sum is infinite.
inline value_t restored(value_t sum, value_t lost) { return isfinite(lost) ? sum + lost : sum; }
