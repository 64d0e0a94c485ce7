#ifndef HIPTENSOR_EXPORT
#define HIPTENSOR_EXPORT __attribute__((visibility("default")))
#endif
