/* The release of hipTensor whose interface this is. */
#ifndef HIPTENSOR_VERSION_H
#define HIPTENSOR_VERSION_H

#define HIPTENSOR_MAJOR_VERSION 2
#define HIPTENSOR_MINOR_VERSION 6
#define HIPTENSOR_PATCH_VERSION 0

#endif
