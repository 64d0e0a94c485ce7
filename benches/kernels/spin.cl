// The worst case for a tool that counts blocks: a loop of a few scalar instructions.

kernel void spin(global uint* out, uint rounds) {
  uint state = 1;
#pragma nounroll
  for (uint round = 0; round < rounds; round++) state += state >> 3 ^ round;
  *out = state;
}
