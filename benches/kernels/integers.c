// An integer loop with loads, stores, a multiplication and a branch: shortest paths over a table of random weights.
#include <stdio.h>

enum { SIZE = 160, ROUNDS = 20 };
static unsigned distances[SIZE][SIZE];

int main(void) {
  unsigned long state = 1, digest = 0;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < SIZE * SIZE; i++)
      distances[i / SIZE][i % SIZE] = (state = state * 6364136223846793005 + 1) >> 44;
    for (int k = 0; k < SIZE; k++)
      for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++) {
          unsigned through = distances[i][k] + distances[k][j];
          if (through < distances[i][j]) distances[i][j] = through;
          digest = digest * 1000003 ^ through;
        }
  }
  printf("%lx\n", digest);
}
