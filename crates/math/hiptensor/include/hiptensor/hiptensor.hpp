// The older name of hiptensor.h.
#include "hiptensor.h"
