// Uses stdio and malloc. It must print the same on the host. With the arguments below, it goes wrong.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int by_value(const void *a, const void *b) { return *(int *)a - *(int *)b; }
static int *volatile stray = (int *)0x18;
static void (*volatile nowhere)(void) = (void (*)(void))0x40;
static int deeper(volatile int n) { return n < 0 ? 0 : deeper(n + 1) + n; }

static void go_wrong(const char *how) {
  if (!strcmp(how, "store")) *stray = 1; // store
  if (!strcmp(how, "jump")) nowhere(); // jump
  if (!strcmp(how, "string")) puts((char *)stray); // string
  if (!strcmp(how, "constant")) *(volatile char *)"text" = 1;
  if (!strcmp(how, "stack")) deeper(0);
  if (!strcmp(how, "fork")) fork(); // fork
  assert(strcmp(how, "assert")); // assert
  while (!strcmp(how, "print")) puts("more");
  if (!strcmp(how, "spin")) for (;;) asm volatile(""); // spin
}

int main(int count, char **arguments) {
  char line[99] = "", *grown = 0;
  if (count == 2) go_wrong(arguments[1]);
  for (int i = 1; i < count; i++) printf("<%s>", arguments[i]);
  printf("%s %s %a %d %zd\n", getenv("WAVETANK"), fgets(line, sizeof line, stdin), sqrt(count), isatty(1),
         read(0, line, 0));
  long sum = 0;
  for (long size = 1; size < 50 << 20; size *= 3) {
    char *between = calloc(size, 1);
    grown = realloc(grown, size), grown[size - 1] = size % 101, sum += grown[size / 3 - (size > 1)] + between[size / 2];
    memset(between, 1, size / 2 + 1);
    if (size % 7 > 2) free(between);
  }
  int *numbers = malloc(4000);
  for (int i = 0; i < 1000; i++) numbers[i] = i * 7919 % 1009;
  qsort(numbers, 1000, 4, by_value);
  void *volatile too_much = malloc(1ul << 45);
  printf("%ld %d %d %d\n", sum, numbers[500], !too_much, time(0) > 1700000000);

  struct stat status;
  FILE *file = fopen("a b.txt", "w+"), *scratch = tmpfile();
  fprintf(file, "%9000d tail", 42), fseek(file, -7, SEEK_END), fscanf(file, "%ld %s", &sum, line);
  char *mapped = mmap(0, 9005, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  fclose(file), rename("a b.txt", "c.txt"), stat("c.txt", &status), fputc('x', scratch), rewind(scratch);
  printf("%ld %s %s %ld %d %c\n", sum, line, mapped + 8998, status.st_size, S_ISREG(status.st_mode), fgetc(scratch));
  freopen("c.txt", "r", stdin), scanf("%ld", &sum), remove("c.txt");
  if (!fopen("c.txt", "r")) perror("gone");
  return sum;
}
