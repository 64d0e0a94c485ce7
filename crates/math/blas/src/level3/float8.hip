// Rounds `from` to an 8-bit format, up or down with a chance that keeps the mean, and stores the results as floats.
// The format has `bits` bits of mantissa, and its smallest normal number is 2^lowest.
KERNEL(256) round_stochastically(Matrix from, Matrix to, long bits, long lowest, long seed) {
    each_tile(to, [&](long batch, long top, long left) {
        const Tile<T> source(from, batch, top, left);
        const Tile<float> target(to, batch, top, left);
        target.each([&](int row, int column) {
            // SplitMix64 of the element's place.
            unsigned long hash = seed + ((batch * to.columns + left + column) * to.rows + top + row) * 0x9e3779b97f4a7c15;
            hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
            hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
            const float value = source.at(row, column), chance = unsigned(hash >> 40) * 0x1p-24f;
            const int exponent = __builtin_amdgcn_frexp_expf(value) - 1;
            const int last_place = (exponent < lowest ? lowest : exponent) - bits;
            const float units = __builtin_ldexpf(value, -last_place), below = __builtin_floorf(units);
            target.at(row, column) = __builtin_ldexpf(chance < units - below ? below + 1 : below, last_place);
        });
    });
}
