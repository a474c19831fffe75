// The words of one draw. problem.py defines them.

constexpr uint64 GAMMA = 0x9E3779B97F4A7C15;

inline uint64 mix(uint64 word)
{
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
}

inline uint64 key_of(uint64 seed, uint64 draws) { return mix(mix(seed) + GAMMA * (draws + 1)); }

template <class T> uint64 key_of(const T *state, int64 stride)
{
    return key_of(uint64(state[0]), uint64(state[stride]));
}

inline uint64 word_at(uint64 key, uint64 position) { return mix(key + GAMMA * (position + 1)); }
