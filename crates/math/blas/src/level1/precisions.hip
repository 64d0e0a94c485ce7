// The type in which elements are worked on. 16-bit ones are rounded once, when they are stored.
template <class Element> struct Widened { using Type = Element; };
template <> struct Widened<f16> { using Type = float; };
template <> struct Widened<bf16> { using Type = float; };
template <class Element> using Wide = typename Widened<Element>::Type;

template <class Element> using Real = decltype(real_part(Element()));

// Threads stride over the indices, so any grid covers any count.
#define EACH_INDEX(i, count) \
    for (long i = (long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (long)gridDim.x * blockDim.x)
#define EACH_PROBLEM(batch, count) for (long batch = blockIdx.y; batch < count; batch += gridDim.y)
