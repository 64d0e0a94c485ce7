// A workgroup of one wave, of which one lane leaves a mark.
#include "workgroup.h"

kernel __attribute__((reqd_work_group_size(64, 1, 1))) void tiny(global uint* marks) {
  if (ITEM == GROUP_X % 64) marks[GROUP_X] = GROUP_X * 2654435761u + ITEM;
}
