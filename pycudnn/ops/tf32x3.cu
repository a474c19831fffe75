// For elementwise.cu: a float32 as its parts in TF32, stored at three places `call.apart` apart.
// One read serves all three.

struct Parts { float low, finite_high, high; };

// To nearest, or towards zero where that would overflow.
inline float to_tf32(float x)
{
    uint32 bits = __float_as_uint(x);
    float nearest = __uint_as_float((bits + 0x1000) & ~0x1fffu);
    return isfinite(nearest) ? nearest : __uint_as_float(bits & ~0x1fffu);
}

inline Parts parts_of(float x)
{
    if (!isfinite(x))
        return {0, 0, x == x ? x : NAN}; // A NaN could have all its set bits in the low part.
    float high = to_tf32(x);
    return {to_tf32(x - high), high, high};
}

// The second factor has its first two parts the other way round.
inline Parts crossed(Parts parts) { return {parts.finite_high, parts.low, parts.high}; }

template <Access ACCESS>
void store(float *base, index_t offset, index_t step, int count, Parts (&values)[WIDTH], const Call &call)
{
    float low[WIDTH], finite_high[WIDTH], high[WIDTH];
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) {
        low[lane] = values[lane].low;
        finite_high[lane] = values[lane].finite_high;
        high[lane] = values[lane].high;
    }
    int64 apart = call.apart;
    store<ACCESS>(base, offset, step, count, low, call);
    store<ACCESS>(base + apart, offset, step, count, finite_high, call);
    store<ACCESS>(base + 2 * apart, offset, step, count, high, call);
}
