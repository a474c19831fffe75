// Functions for the expressions that Python supplies. Each follows NumPy where C would differ.

template <class T> constexpr bool IS_FLOAT = T(0.5) != T(0) && sizeof(T) > 1;
template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);

template <class T> T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T clip(T x, T low, T high) { return minimum(maximum(x, low), high); }
template <class T> T sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x == x ? T(0) : x; }

template <class T> T absolute(T x)
{
    if constexpr (IS_FLOAT<T>)
        return fabs(x);
    else
        return x < T(0) ? T(0 - uint64(x)) : x;
}

// A full division would cost as much as the exponential. This one is within two units.
inline float sigmoid(float x) { return __fdividef(1, 1 + exp(-x)); }
inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }

template <class T> T normal_cdf(T x) { return T(0.5) * erfc(x * T(-0.70710678118654752)); }
template <class T> T normal_pdf(T x) { return T(0.39894228040143268) * exp(T(-0.5) * x * x); }
template <class T> T softplus(T x) { return maximum(x, T(0)) + log1p(exp(-fabs(x))); }

// Integer division by zero gives 0, and the lowest number divided by -1 wraps.
template <class T> T truncated_remainder(T a, T b)
{
    if constexpr (IS_FLOAT<T>)
        return fmod(a, b);
    else
        return b == 0 || (IS_SIGNED<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> T floored_remainder(T a, T b)
{
    T rest = truncated_remainder(a, b);
    if constexpr (IS_FLOAT<T>)
        if (rest == 0)
            return copysign(T(0), b);
    return rest != 0 && (rest < T(0)) != (b < T(0)) ? T(rest + b) : rest;
}

template <class T> T floored_quotient(T a, T b)
{
    T rest = truncated_remainder(a, b);
    bool lower = rest != 0 && (rest < T(0)) != (b < T(0));
    if constexpr (IS_FLOAT<T>)
        return b == 0 ? a / b : rint((a - rest) / b - lower);
    else
        return b == 0 ? T(0) : IS_SIGNED<T> && b == T(-1) ? T(0 - uint64(a)) : T(a / b - lower);
}

// A negative power of an integer is rounded towards zero.
template <class T> T power(T base, T exponent)
{
    if constexpr (IS_FLOAT<T>) {
        return exponent == 2 ? base * base : pow(base, exponent);
    } else {
        if (exponent < T(0))
            return base == 1 ? 1 : base != T(-1) ? 0 : exponent & 1 ? -1 : 1;
        uint64 result = 1, square = base;
        for (; exponent; exponent >>= 1, square *= square)
            if (exponent & 1)
                result *= square;
        return T(result);
    }
}

template <class T> T shift_left(T a, T b) { return uint64(b) < 8 * sizeof a ? T(uint64(a) << b) : 0; }
template <class T> T shift_right(T a, T b)
{
    return uint64(b) < 8 * sizeof a ? T(a >> b) : a < T(0) ? T(-1) : T(0);
}

// A scalar operand of integer type comes as two halves, since a double cannot hold all of it.
template <class T> T whole_scalar(const Call &call, int place)
{
    return T((uint64(int64(call.scalars[place])) << 32) + uint64(call.scalars[place + 1]));
}

#ifdef ACTIVATION
inline value_t activate(value_t x, value_t coef) { return ACTIVATION; }
#endif
