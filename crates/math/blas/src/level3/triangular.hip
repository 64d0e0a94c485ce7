// The diagonal blocks of trsm, trmm and trtri. Every triangle here is a lower one.

// Stages a tile on the diagonal. Nothing above it is read, nor the diagonal itself if it is `unit`.
INLINE void stage_triangle(const Tile<T>& tile, bool unit, Staged& lower) {
    tile.each([&](int row, int column) {
        if (row >= column) lower[column][row] = unit && row == column ? T(1) : tile.get(row, column);
    });
}

// Forward substitution on `count` columns of x. Each step finishes a row, and all threads take it from those below.
// Column j of an inverse starts at row j.
INLINE void substitute(const Staged& lower, bool unit, int order, Staged& x, int count, bool is_inverse) {
    const int column = threadIdx.x % TILE, lane = threadIdx.x / TILE;
#pragma nounroll
    for (int step = 0; step < order; step++) {
        const bool is_mine = column < count && (!is_inverse || step >= column);
        __syncthreads();
        if (is_mine && !unit && lane == 0) x[column][step] = x[column][step] / lower[step][step];
        __syncthreads();
#pragma nounroll
        for (int row = step + 1 + lane; is_mine && row < order; row += 256 / TILE) {
            x[column][row] -= lower[step][row] * x[column][step];
        }
    }
    __syncthreads();
}

// b = factor * a \ b if `solve`, and otherwise b = factor * a * b, where a has at most TILE rows.
// If the caller's alpha is 0, b becomes 0 and nothing is read.
KERNEL(256) apply_block(long solve, Scalar alpha, Scalar factor, Matrix a, long unit, Matrix b) {
    __shared__ Staged lower, x;
    const T scale = factor.get<T>();
    each_tile(b, [&](long batch, long top, long left) {
        const Tile<T> tile(b, batch, top, left);
        if (is_zero(alpha.get<T>())) return tile.each([&](int row, int column) { tile.at(row, column) = T(0); });
        stage_triangle(Tile<T>(a, batch, 0, 0), unit, lower);
        tile.each([&](int row, int column) {
            x[column][row] = is_one(scale) ? tile.at(row, column) : scale * tile.at(row, column);
        });
        if (solve) substitute(lower, unit, tile.rows, x, tile.columns, false);
        __syncthreads();
        tile.each([&](int row, int column) {
            T value = x[column][row];
            if (!solve && !unit) value = lower[row][row] * value;
#pragma nounroll
            for (int k = 0; !solve && k < row; k++) value += lower[k][row] * x[column][k];
            tile.at(row, column) = value;
        });
    });
}

// Inverts the tiles on the diagonal of a, which may be `inverse`. `strip` has one tile for each of them.
KERNEL(256) invert_blocks(Matrix strip, Matrix a, long unit, Matrix inverse) {
    __shared__ Staged lower, x;
    each_tile(strip, [&](long batch, long top, long) {
        const Tile<T> tile(inverse, batch, top, top);
        stage_triangle(Tile<T>(a, batch, top, top), unit, lower);
        tile.each([&](int row, int column) { x[column][row] = T(row == column ? 1 : 0); });
        substitute(lower, unit, tile.rows, x, tile.columns, true);
        tile.each([&](int row, int column) { tile.at(row, column) = x[column][row]; });
    });
}

// Zeroes the tiles above the diagonal ones.
KERNEL(256) clear_upper_tiles(Matrix a) {
    each_tile(a, [&](long batch, long top, long left) {
        const Tile<T> tile(a, batch, top, left);
        if (left > top) tile.each([&](int row, int column) { tile.at(row, column) = T(0); });
    });
}
