// The older name of hiptensor_types.h.
#include "hiptensor_types.h"
