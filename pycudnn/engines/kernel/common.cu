// What every template uses. It includes no header, because the wheels' headers do not compile
// alone and would cost more time than the kernels do.
//
// Defined by source.py: a type for each dtype; KERNEL, its name; index_t; value_t, the type of the
// arithmetic; THREADS; WIDTH, the elements that a thread moves at once; SCALING; OPERANDS, how many
// have strides; ARRAYS(X) and INPUTS(X), with X(name, operand, type, access, base); SCALARS; and perhaps
// ACTIVATION, an expression of x and coef that every store applies last.

typedef INDEX index_t;
typedef UNSIGNED_INDEX unsigned_t;
typedef VALUE value_t;

#if __CUDA_ARCH__ < 700
#define __grid_constant__
#endif

#define INFINITY __uint_as_float(0x7f800000)
#define NAN __uint_as_float(0x7fc00000)

// How the WIDTH elements of a pack lie. A POSITION has no memory: its value is its offset.
enum Access { VECTOR, SAME, STRIDED, POSITION, STAGED };

// An array x has its type x_t, its x_access, and x_operand, its place among the strides.
#define X(name, operand, type, access, base) \
    typedef type name##_t; \
    constexpr Access name##_access = access; \
    constexpr int name##_operand = operand;
ARRAYS(X)
#undef X

// The first argument of every kernel: its arrays and its scalars, by name.
struct Call {
#define X(name, operand, type, access, base) type *name;
    ARRAYS(X)
#undef X
    double SCALARS;
};

// In a conditional plan, what a template writes as its kernel becomes a function that one calls.
#ifdef CONDITIONAL_KERNEL
struct Geometry;
inline void kernel_body(const Call &call, const Geometry &g);
#define KERNEL(...) \
    CONDITIONAL_KERNEL(__VA_ARGS__) { if (*call.verdict > 0) kernel_body(call, g); } \
    inline void kernel_body(const Call &call, const Geometry &g)
#endif

template <class T> T widen(T value) { return value; }
inline float widen(bfloat16 value) { return __uint_as_float(uint32(value.bits) << 16); }
inline float widen(float16 value)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <class T> constexpr bool IS_FLOAT = T(0.5) != T(0) && sizeof(T) > 1;
template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);

// A double is cut to a float whose last bit says whether anything was lost. Rounding that again
// gives what one rounding would.
template <class V> float before_rounding(V value)
{
    if constexpr (sizeof value < 8) {
        return value;
    } else {
        float cut = __double2float_rz(value);
        return __uint_as_float(__float_as_uint(cut) | (cut != double(value)));
    }
}

// A float becomes the nearest integer in range, towards zero, and NaN becomes 0. C++ leaves both
// undefined. Between integers a cast wraps.
template <class T, class V> void narrow(T &to, V value)
{
    if constexpr (IS_FLOAT<V> && T(0.5) == T(0)) {
        constexpr T HIGH = ~0ull >> (64 - 8 * sizeof(T) + IS_SIGNED<T>), LOW = ~HIGH;
        to = value >= V(HIGH) ? HIGH : value > V(LOW) ? T(value) : value == value ? LOW : T(0);
    } else {
        to = T(value);
    }
}
template <class V> void narrow(float16 &to, V value)
{
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(to.bits) : "d"(double(value)));
}
inline void narrow(float16 &to, float value)
{
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(value));
}
template <class V> void narrow(bfloat16 &to, V value)
{
    float single = before_rounding(value);
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(single));
#else
    uint32 bits = __float_as_uint(single);
    to.bits = single != single ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// Division by a number that is fixed for the launch. In 32 bits it is a multiplication.
struct Divisor {
    int64 value, multiplier, shift;

    index_t divide(index_t n) const
    {
        if (sizeof n == 8)
            return n / value;
        return (__umulhi(n, multiplier) + uint32(n)) >> int(shift);
    }
};

// Maps a position in a nest of axes, the fastest first, to an offset in each operand.
template <int AXES> struct OffsetCalculator {
    Divisor sizes[AXES];
    int64 strides[AXES][OPERANDS];

    void add_offsets(index_t position, index_t (&offsets)[OPERANDS]) const
    {
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            index_t rest = axis + 1 < AXES ? sizes[axis].divide(position) : 0;
            index_t index = position - rest * index_t(sizes[axis].value);
#pragma unroll
            for (int operand = 0; operand < OPERANDS; operand++)
                offsets[operand] += index * index_t(strides[axis][operand]);
            position = rest;
        }
    }
};

template <class T> struct Pack { T lanes[WIDTH]; };

template <int BYTES> struct Word { typedef uint4 type; };
template <> struct Word<8> { typedef uint2 type; };
template <> struct Word<4> { typedef uint32 type; };
template <> struct Word<2> { typedef uint16 type; };
template <> struct Word<1> { typedef uint8 type; };

template <class T> union Words {
    typedef typename Word<sizeof(Pack<T>)>::type word;
    static constexpr int COUNT = sizeof(Pack<T>) / sizeof(word);
    Pack<T> pack;
    word words[COUNT];

    void write(T *first) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            ((word *)first)[i] = words[i];
    }
};

// Only the first `count` lanes exist. The others repeat lane 0.
template <Access ACCESS, class T>
Pack<T> load(const T *base, index_t offset, index_t step, int count)
{
    const T *first = base + offset;
    Words<T> loaded;
    if (ACCESS == VECTOR && count == WIDTH) {
#pragma unroll
        for (int i = 0; i < loaded.COUNT; i++)
            loaded.words[i] = ((const typename Words<T>::word *)first)[i];
    } else if (ACCESS != STAGED) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            index_t distance = ACCESS == SAME || lane >= count ? 0 : lane * step;
            if constexpr (ACCESS == POSITION)
                loaded.pack.lanes[lane] = offset + distance;
            else
                loaded.pack.lanes[lane] = first[distance];
        }
    }
    return loaded.pack;
}

enum Scaling { NONE, ACCUMULATE, GENERAL };

template <class V> auto scaled(V value, const Call &call)
{
    if constexpr (SCALING == GENERAL)
        return value_t(call.alpha) * value_t(value);
    else if constexpr (SCALING == ACCUMULATE) // `store` adds in the type that this gives.
        return value_t(value);
    else
        return value;
}

#ifdef ACTIVATION
inline value_t activate(value_t x, value_t coef);
#endif

// Stores results, plus beta times what was there, which with a beta of 0 is never read.
template <Access ACCESS, class T, class V>
void store(T *base, index_t offset, index_t step, int count, V (&values)[WIDTH], const Call &call)
{
    if constexpr (SCALING != NONE) {
        if (call.beta != 0) {
            Pack<T> old = load<ACCESS>(base, offset, step, count);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++)
                values[lane] += V(call.beta) * widen(old.lanes[lane]);
        }
    }
#ifdef ACTIVATION
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        values[lane] = activate(values[lane], call.coef);
#endif
    T *first = base + offset;
    Words<T> result;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++)
        narrow(result.pack.lanes[lane], values[lane]);
    if (ACCESS == VECTOR && count == WIDTH) {
        result.write(first);
    } else {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++)
            if (lane < count)
                first[lane * step] = result.pack.lanes[lane];
    }
}

// A pack of every input.
struct Inputs {
#define X(name, operand, type, access, base) Pack<type> name;
    INPUTS(X)
#undef X

    void read(const Call &call, const index_t (&offsets)[OPERANDS], const int64 *steps, int count)
    {
#define X(name, operand, type, access, base) \
    name = load<access, type>(base, offsets[operand], steps[operand], count);
        INPUTS(X)
#undef X
    }
};

// Gives one lane of each input its name, for the expressions that Python supplies. NAMES may add more.
#define NAME_ONE(name, operand, type, access, base) \
    [[maybe_unused]] const auto name = widen(inputs.name.lanes[lane]);
#ifndef NAMES
#define NAMES
#endif
#define NAME_INPUTS INPUTS(NAME_ONE) NAMES
