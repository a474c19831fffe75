// Spares most of a long line the sort. The line is dealt out into groups, and its k best elements all
// lie in the k groups whose own best are highest. So one launch finds the best of each group, and when
// those have been ranked, another lists the members of the first k.
//
// A group is every `groups`-th element, so that the threads of a warp read neighbours. A thread makes
// one entry.

struct Geometry {
    Lines lines;
    Divisor made, groups, members; // `made` counts the entries that this launch leaves in each line.
    int64 elements;                // In each line of x.
};

// The last member may lie past the end. It then ranks below every element, and ties with nothing.
inline Entry member_of(const Call &call, const Geometry &g, index_t line, index_t group, int member)
{
    const index_t at = group + member * index_t(g.groups.value), last = g.elements - 1;
    const word_t key = g.lines.element(call, line, min(at, last)).key;
    return {at <= last ? key : word_t(0), word_t(at)};
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const index_t thread = index_t(blockIdx.x) * THREADS + threadIdx.x;
    const index_t line = g.made.divide(thread), at = thread - line * index_t(g.made.value);
    const int members = g.members.value;
    if (line >= index_t(g.lines.count))
        return;
#if FIRST
    Entry entry = Entry::padding();
#pragma unroll 8
    for (int member = 0; member < members; member++) {
        const Entry next = member_of(call, g, line, at, member);
        entry = next.beats(entry) ? next : entry;
    }
#else
    const index_t rank = g.members.divide(at), best = g.lines.read(call, line, rank).index;
    const index_t group = best - g.groups.divide(best) * index_t(g.groups.value);
    const Entry entry = member_of(call, g, line, group, at - rank * members);
#endif
    g.lines.write(call, line, at, entry);
}
