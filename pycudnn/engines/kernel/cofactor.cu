// The gradient of a product, for sweep.cu: dy times the product of the other elements.
// Zeros are counted apart, since dividing by them would lose that product.

struct State {
    value_t product, zeros;

    static State empty() { return {1, 0}; }
    void merge(State other) { product *= other.product, zeros += other.zeros; }
    void absorb(const Inputs &inputs, int lane, const Call &)
    {
        NAME_INPUTS
        merge({x == 0 ? value_t(1) : value_t(x), value_t(x == 0)});
    }
    void settle(int64, const Call &) {}
    template <class Results> void emit(Results &, const Call &) const {}
    value_t apply(const Inputs &inputs, int lane, const Call &) const
    {
        NAME_INPUTS
        return dy * (zeros > (x == 0) ? 0 * product : x == 0 ? product : product / x);
    }
};
