// Programs include this name for HIP's 16-bit types.
#include "native_types.hpp"
