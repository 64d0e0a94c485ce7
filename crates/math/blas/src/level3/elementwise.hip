// c = alpha * a + beta * b. An operand whose factor is 0 isn't read.
KERNEL(256) add_matrices(Scalar alpha, Matrix a, Scalar beta, Matrix b, Matrix c) {
    __shared__ Staged terms[2];
    const T factors[2] = {alpha.get<T>(), beta.get<T>()};
    each_tile(c, [&](long batch, long top, long left) {
        // Going through LDS lets a transposed operand be read along its memory too.
        auto stage = [&](const Matrix& matrix, T factor, Staged& term) {
            if (is_zero(factor)) return;
            const Tile<T> tile(matrix, batch, top, left);
            tile.each([&](int row, int column) {
                term[column][row] = is_one(factor) ? tile.get(row, column) : factor * tile.get(row, column);
            });
        };
        stage(a, factors[0], terms[0]);
        stage(b, factors[1], terms[1]);
        __syncthreads();
        const Tile<T> sum(c, batch, top, left);
        sum.each([&](int row, int column) {
            T value = is_zero(factors[0]) ? T(0) : terms[0][column][row];
            if (!is_zero(factors[1])) value += terms[1][column][row];
            sum.at(row, column) = value;
        });
    });
}

// Each element of c is the product of those of a and b.
KERNEL(256) multiply_elements(Matrix a, Matrix b, Matrix c) {
    each_tile(c, [&](long batch, long top, long left) {
        const Tile<T> x(a, batch, top, left), y(b, batch, top, left), product(c, batch, top, left);
        product.each([&](int row, int column) { product.at(row, column) = x.at(row, column) * y.at(row, column); });
    });
}
