// Functions for the expressions that Python supplies. Each follows NumPy where C would differ.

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

// coef * x may overflow where softplus and the slope of swish do not, so it is only an exponent.
template <class T> T softplus(T x, T coef) { return maximum(x, T(0)) + log1p(exp(-fabs(coef * x))) / coef; }
template <class T> T swish_slope(T x, T coef)
{
    T gate = sigmoid(coef * x);
    return gate + x * (coef * gate * sigmoid(-coef * x));
}

// The tanh form of GELU has the factor (1 + tanh(u)) / 2. As sigmoid(2u) it does not cancel.
template <class T> T gelu_logit(T x) { return T(1.5957691216057308) * x * (1 + T(0.044715) * x * x); }

// Past 30 the slopes of tanh GELU and of mish are constant, and their terms would overflow.
template <class T> T gelu_tanh_slope(T x)
{
    x = clip(x, T(-30), T(30));
    T logit = gelu_logit(x), rise = T(1.5957691216057308) * (1 + T(3 * 0.044715) * x * x);
    return sigmoid(logit) * (1 + x * rise * sigmoid(-logit));
}

// tanh(log(1 + e)) is n / (n + 2), where n = e * (e + 2). That takes one exponential.
template <class T> T tanh_of_softplus(T x)
{
    T e = exp(minimum(x, T(30))), n = e * (e + 2);
    return n / (n + 2);
}

template <class T> T mish_slope(T x)
{
    x = minimum(x, T(30));
    T e = exp(x), n = e * (e + 2), share = 1 / (n + 2);
    return (n + 4 * x * (e * (e + 1) * share)) * share;
}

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

template <class T> T truncated_quotient(T a, T b)
{
    if constexpr (IS_FLOAT<T>)
        return trunc(a / b);
    else
        return floored_quotient(T(a - truncated_remainder(a, b)), b);
}

template <class T> T reciprocal(T x) { return IS_FLOAT<T> ? T(1) / x : absolute(x) == 1 ? x : T(0); }

// dy times the slope of a piecewise linear function. A flat piece gives 0 even for an infinite dy.
inline value_t gated(value_t dy, value_t slope) { return slope == 0 ? value_t(0) : dy * slope; }

// The derivative of maximum(a, b) by a. Operands that tie share it.
template <class T> T lead(T a, T b) { return a == b ? T(0.5) : T(a > b || a != a); }

#define ROUNDED(function, x) \
    [](auto v) { if constexpr (IS_FLOAT<decltype(v)>) return function(v); else return v; }(x)

// A negative power of an integer is rounded towards zero.
template <class T, class E> T power(T base, E exponent)
{
    if constexpr (IS_FLOAT<E>) {
        return exponent == 2 ? base * base : pow(base, exponent);
    } else if constexpr (IS_FLOAT<T>) { // A float cannot tell whether a large integer is odd.
        T size = power(T(fabs(base)), T(exponent));
        return exponent & 1 ? copysign(size, base) : size;
    } else {
        if (exponent < E(0))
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

// A scalar operand, rounded to T. It comes in two halves, since a double cannot hold an int64.
template <class T> auto number(double high, double low)
{
    T value;
    if constexpr (IS_FLOAT<decltype(widen(value))>)
        narrow(value, high * 0x1p32 + low);
    else
        narrow(value, (uint64(int64(high)) << 32) + uint64(low));
    return widen(value);
}

#ifdef ACTIVATION
inline value_t activate(value_t x, value_t coef) { return ACTIVATION; }
#endif
