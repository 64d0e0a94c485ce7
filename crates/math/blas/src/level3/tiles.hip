// The kernel's side of matrix.rs. A workgroup of 256 threads works on a TILE x TILE part of a matrix at a time.

struct Matrix {
    Array array;
    long row_step, batches, rows, columns, conjugate;
};

// Indexed by column and row. The spare element spreads a row over the banks.
using Staged = T[TILE][TILE + 1];

// A tile of one problem, cut short at the matrix's edges.
template <class E> struct Tile {
    E* first;
    long row_step, column_step;
    int rows, columns;
    bool conjugate;

    INLINE Tile(const Matrix& matrix, long batch, long row, long column)
        : first(matrix.array.of<E>(batch) + row * matrix.row_step + column * matrix.array.step),
          row_step(matrix.row_step), column_step(matrix.array.step),
          rows(matrix.rows - row < TILE ? matrix.rows - row : TILE),
          columns(matrix.columns - column < TILE ? matrix.columns - column : TILE), conjugate(matrix.conjugate) {}
    INLINE E& at(int row, int column) const { return first[row * row_step + column * column_step]; }
    INLINE E get(int row, int column) const { return conjugate_if(conjugate, at(row, column)); }
    INLINE bool is_transposed() const { return row_step != 1 && row_step != -1; }

    // Shares the elements among the threads, so that neighbours are neighbours in memory.
    template <class Visit> INLINE void each(Visit visit) const {
#pragma nounroll
        for (int index = threadIdx.x; index < TILE * TILE; index += 256) {
            const int near = index % TILE, far = index / TILE;
            const int row = is_transposed() ? far : near, column = is_transposed() ? near : far;
            if (row < rows && column < columns) visit(row, column);
        }
    }
};

// Gives `visit` the batch, first row and first column of each tile that is this workgroup's.
template <class Visit> INLINE void each_tile(const Matrix& matrix, Visit visit) {
    const unsigned long down = (matrix.rows + TILE - 1) / TILE, across = (matrix.columns + TILE - 1) / TILE;
    for (long batch = blockIdx.y; batch < matrix.batches; batch += gridDim.y) {
        for (unsigned long tile = blockIdx.x; tile < down * across; tile += gridDim.x) {
            const unsigned long column = (tile | down) >> 32 ? tile / down : unsigned(tile) / unsigned(down);
            visit(batch, (tile - column * down) * TILE, column * TILE);
            __syncthreads();
        }
    }
}
