// Programs include this by name. Nothing is configured when the library is built: it serves every target.
#include "hiptensor-version.h"
