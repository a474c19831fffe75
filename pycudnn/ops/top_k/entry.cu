// What the kernels of top_k rank. cuDNN has no sort or selection, and k rounds of argmax would read
// all of x k times.
//
// A line is all of the axis at one position of the others. Between launches, each line is a series of
// entries: a launch reads `source` and writes `runs`, or if it is the last, the results.
//
// Defined by passes.py: WORD, an unsigned type that holds a key or an index; BITS, the one that is as
// wide as an element; RANK, of the axes that count the lines; and whether this launch is the FIRST,
// and the LAST.

typedef WORD word_t;

// Keys rise as values do, with both zeros alike and every NaN at the top. A key has no more bits than
// an element, since each byte costs radix.cu a pass.
template <class T> word_t key_of(T element)
{
    constexpr word_t SIGN = word_t(1) << (8 * sizeof(T) - 1), ALL = SIGN | (SIGN - 1);
    auto value = widen(element);
    if constexpr (IS_FLOAT<decltype(value)>) {
        union {
            T element;
            BITS bits;
        } both = {element};
        return value != value ? ALL : value < 0 ? both.bits ^ ALL : both.bits | SIGN;
    } else {
        return IS_SIGNED<T> ? (word_t(value) ^ SIGN) & ALL : word_t(value);
    }
}

struct alignas(2 * sizeof(word_t)) Entry {
    word_t key, index;

    // It ranks below every element, since none has this index.
    static Entry padding() { return {0, ~word_t(0)}; }

    bool beats(Entry other) const
    {
        return key > other.key || (key == other.key && index < other.index);
    }
};

struct Lines {
    OffsetCalculator<RANK> offsets;
    int64 steps[OPERANDS];
    int64 count;
    int64 length;                     // The elements or entries that this launch reads in each.
    int64 source_stride, runs_stride; // From one line to the next, in entries.

    Entry element(const Call &call, index_t line, index_t at) const
    {
        index_t base[OPERANDS] = {};
        offsets.add_offsets(line, base);
        return {key_of(call.x[base[x_operand] + at * index_t(steps[x_operand])]), word_t(at)};
    }

    Entry read(const Call &call, index_t line, index_t at) const
    {
#if FIRST
        return element(call, line, at);
#else
        return ((const Entry *)call.source)[line * index_t(source_stride) + at];
#endif
    }

    void write(const Call &call, index_t line, index_t at, Entry entry) const
    {
#if LAST
        // A key has lost the sign of a zero and the bits of a NaN, so the value comes from x.
        index_t base[OPERANDS] = {};
        offsets.add_offsets(line, base);
        call.values[base[values_operand] + at * index_t(steps[values_operand])] =
            call.x[base[x_operand] + index_t(entry.index) * index_t(steps[x_operand])];
        call.indices[base[indices_operand] + at * index_t(steps[indices_operand])] = entry.index;
#else
        ((Entry *)call.runs)[line * index_t(runs_stride) + at] = entry;
#endif
    }
};
