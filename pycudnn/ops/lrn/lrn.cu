// Local response normalisation, or its gradient. A thread takes a run of channels at one place, or
// a single channel where the channels lie along memory. WIDTH is 1.
//
// The operands are x, (y and dy,) the channel's number and the result. Defined by kernel.py: RANK
// and BACKWARD. With a wide window the gradient takes two launches. One, with RATIOS, writes
// dy * y / base. The other, with GIVEN_RATIOS, reads that as its y. REPAIR
// follows cuDNN's call, and writes only the places that hold a value that is not finite.

struct Geometry {
    OffsetCalculator<RANK> offsets;
    int64 across[OPERANDS]; // The strides of the channels.
    int64 places, run, channels, size, before, after;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    index_t place = index_t(blockIdx.x) * THREADS + threadIdx.x, offsets[OPERANDS] = {};
    if (place >= index_t(g.places))
        return;
    g.offsets.add_offsets(place, offsets);
    const index_t start = offsets[OPERANDS - 2], last = g.channels - 1;
    const index_t before = g.before, after = g.after;
    const value_t weight = value_t(call.coef) / value_t(g.size);
    const value_t power = call.power, offset = call.offset;

    auto at = [&](int operand, index_t channel) {
        return offsets[operand] + (channel - start) * index_t(g.across[operand]);
    };
#define READ(name, channel) value_t(widen(call.name[at(name##_operand, channel)]))
    // Each window is summed afresh. A sliding sum would cancel, and carry a NaN onward.
    auto base = [&](index_t channel) {
        value_t squares = 0;
        index_t end = channel + min(after, last - channel);
#pragma unroll 1
        for (index_t other = channel - min(before, channel); other <= end; other++)
            squares += READ(x, other) * READ(x, other);
        return offset + weight * squares;
    };

#if REPAIR
    value_t total = 0;
    for (index_t channel = 0; channel <= last; channel++) {
        total += READ(x, channel) * READ(x, channel);
#if BACKWARD
        total += READ(dy, channel) * READ(y, channel);
#endif
    }
    if (isfinite(total))
        return;
#endif

    index_t stop = start + min(index_t(g.run) - 1, last - start);
    for (index_t channel = start; channel <= stop; channel++) {
        [[maybe_unused]] value_t factor = exp2(-power * log2(base(channel)));
#if RATIOS
        value_t result = READ(dy, channel) * READ(y, channel) / base(channel);
#elif BACKWARD
        value_t shared = 0;
        index_t end = channel + min(before, last - channel);
        for (index_t other = channel - min(after, channel); other <= end; other++)
            shared += GIVEN_RATIOS ? READ(y, other) : READ(dy, other) * READ(y, other) / base(other);
        value_t result = READ(dy, channel) * factor - 2 * power * weight * READ(x, channel) * shared;
#else
        value_t result = READ(x, channel) * factor;
#endif
        value_t values[1] = {scaled(result, call)};
        store<VECTOR>(call.out, at(OPERANDS - 1, channel), 0, 1, values, call);
    }
}
