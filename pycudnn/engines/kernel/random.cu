// The words of one draw. problems/dropout.py defines them.
//
// Defined by dropout.py: GAMMA, MULTIPLIER_1 and MULTIPLIER_2.

inline uint64 mix(uint64 word)
{
    word = (word ^ word >> 30) * MULTIPLIER_1;
    word = (word ^ word >> 27) * MULTIPLIER_2;
    return word ^ word >> 31;
}

inline uint64 key_of(const char *state, int64 stride)
{
    const uint64 *words = (const uint64 *)state;
    return mix(mix(words[0]) + GAMMA * (words[stride] + 1));
}

inline uint64 word_at(uint64 key, uint64 position) { return mix(key + GAMMA * (position + 1)); }
