#include <stdio.h>

#include "formats.h"

int main(void) { FORMATS(3, "odd"); }
