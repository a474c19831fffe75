// The indexed axis of a gather or a scatter. problem.py says what an index means.

struct Table {
    int64 size, stride;

    // Whether the index is in range. If not, `offset` stays where a load is safe.
    bool move(index_t &offset, indices_t index) const
    {
        uint64 place = uint64(index) + (index < 0 ? size : 0);
        bool found = place < uint64(size);
        offset += (found ? index_t(place) : 0) * index_t(stride);
        return found;
    }
};
