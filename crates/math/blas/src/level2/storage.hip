// The kernel's side of storage.rs.

// From `begin` up to, but not including, `end`.
struct Range {
    long begin, end;
    INLINE bool is_empty() const { return begin >= end; }
    INLINE bool holds(long i) const { return begin <= i && i < end; }
    INLINE Range within(Range other) const {
        return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
    }
};

// Element (i, j) lies at `column(j) + i`, and on the diagonal numbered i - j.
struct Storage {
    Array array;
    long curve;
    INLINE long column(long j) const { return j * array.step + curve * (j * (j + 1) >> 1); }
};

enum : long { stored_diagonal, unit_diagonal, real_diagonal };

struct Operator {
    Storage storage;
    Range direct, transposed;
    long conjugated, diagonal;
};

#define EACH_PROBLEM(batch, count) for (long batch = blockIdx.z; batch < count; batch += gridDim.z)
