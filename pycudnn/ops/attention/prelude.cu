// What attention's kernels share.

// A running softmax that starts from the lowest finite number needs no case for -inf.
#define LOWEST value_t(sizeof(value_t) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023)

// A length of any integer type, from 0 to `most`.
template <class T> int clamped(T length, int64 most)
{
    return length < 1 ? 0 : uint64(length) < uint64(most) ? int(length) : int(most);
}
