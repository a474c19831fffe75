// The 8-bit floats, with their `widen` and `narrow`. source.py puts this before common.cu, for the
// kernels that name one of them. E4M3 has no infinity, and its only NaN has every bit set.

template <int FRACTION_BITS> struct Float8 {
    uint8 bits;
};
typedef Float8<3> float8_e4m3fn;
typedef Float8<2> float8_e5m2;

// The bits are put where a float has them. A factor corrects the bias, also of a subnormal.
inline float widen(float8_e4m3fn value)
{
    uint32 size = value.bits & 0x7f, sign = uint32(value.bits & 0x80) << 24;
    return __uint_as_float(size == 0x7f ? 0x7fc00000 : sign | size << 20) * 0x1p120f;
}

// It is the upper half of a float16.
inline float widen(float8_e5m2 value)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(uint16(value.bits << 8)));
    return wide;
}

// The nearest finite value, with ties to even. NaN stays NaN.
template <int FRACTION_BITS> void saturate(Float8<FRACTION_BITS> &to, float value)
{
#if __CUDA_ARCH__ >= 890
    uint16 pair;
    if constexpr (FRACTION_BITS == 3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    to.bits = pair;
#else
    constexpr int DROPPED = 23 - FRACTION_BITS, BIAS = FRACTION_BITS == 3 ? 7 : 15;
    float size = fminf(fabsf(value), FRACTION_BITS == 3 ? 448 : 57344);
    uint32 bits = __float_as_uint(size) - ((127 - BIAS) << 23);
    uint32 normal = (bits + (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED;
    uint32 subnormal = __float2uint_rn(size * (1 << (BIAS - 1 + FRACTION_BITS)));
    uint32 code = size * (1 << (BIAS - 1)) < 1 ? subnormal : normal;
    to.bits = value != value ? 0x7f : code | (__float_as_uint(value) >> 24 & 0x80);
#endif
}

template <class V> float before_rounding(V value);  // In common.cu, which follows.

// As in ml_dtypes, what rounds past the largest value takes the next code: NaN in E4M3, and
// infinity in E5M2.
template <int FRACTION_BITS, class V> void narrow(Float8<FRACTION_BITS> &to, V value)
{
    float single = before_rounding(value);
    saturate(to, single);
    to.bits += FRACTION_BITS == 3 ? fabsf(single) > 464 : fabsf(single) >= 61440;
}
