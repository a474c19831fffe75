// Merges each pair of runs that are too long for shared memory, and keeps the best `kept` entries.
// A thread takes one entry, and finds by bisection how many of the other run beat it. The last run of
// a line may be short, or have no partner.

struct Geometry {
    Lines lines;
    Divisor length, run;
    int64 kept;
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Call call, const Geometry g)
{
    const index_t thread = index_t(blockIdx.x) * THREADS + threadIdx.x;
    const index_t length = g.length.value, run = g.run.value, kept = g.kept;
    const index_t line = g.length.divide(thread), at = thread - line * length;
    if (line >= index_t(g.lines.count))
        return;
    const index_t number = g.run.divide(at), other = (number ^ 1) * run;
    const Entry entry = g.lines.read(call, line, at);
    index_t low = 0, high = min(length - other, run);
    while (low < high) {
        index_t middle = low + (high - low) / 2;
        if (g.lines.read(call, line, other + middle).beats(entry))
            low = middle + 1;
        else
            high = middle;
    }
    const index_t rank = at - number * run + low;
    if (rank < kept)
        g.lines.write(call, line, number / 2 * kept + rank, entry);
}
