// The words of one draw. problem.py defines them.
//
// Defined by kernel.py: GAMMA, MULTIPLIER_1 and MULTIPLIER_2.

inline uint64 mix(uint64 word)
{
    word = (word ^ word >> 30) * MULTIPLIER_1;
    word = (word ^ word >> 27) * MULTIPLIER_2;
    return word ^ word >> 31;
}

inline uint64 key_of(const state_t *state, int64 stride)
{
    return mix(mix(state[0]) + GAMMA * (uint64(state[stride]) + 1));
}

inline uint64 word_at(uint64 key, uint64 position) { return mix(key + GAMMA * (position + 1)); }
