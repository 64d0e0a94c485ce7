// Calls of printf that both a kernel and the host make, so that the host's C library gives the expected text.
#define FORMATS(i, name)                                                                                       \
  printf("plain\n");                                                                                           \
  printf("%d|%5i|%-5d|%+d|%05d|% d|%u|%#o|%#x|%X\n", -i, i, i, i, -i, i, -i, 8 * i, 255 * i, 0xbeef * i);      \
  printf("%hhd|%hhu|%hd|%ld|%llu|%zx\n", 50 * i, -i, 20000 * i, -(1l << 40) * i, -1ull - i, (size_t)i << 33);  \
  printf("%f|%10.3f|%-12e|%G|%a|%f\n", 0.1f * i, -1.0 / i, 1e20 * i, 1e-10 * i, 0.5 * i, -__builtin_inf() * i); \
  printf("%c%3c|%s|%s|%d: 100%%\n", 'a' + i, 'z', name, "", i);                                                \
  printf("%7s|%-10s|%.2s|%d\n", name, "nine more", "cut", i);                                                  \
  printf("%*d|%-*d|%.*f|%*.*f|%*d|\n", i, 1, i, 2, i, 0.5, 9, i, 0.25, -i, 3);                                 \
  printf("%p, then a text that is too long for the fifty-six bytes of one packet: %s", (void*)(4096l * i), "end\n")
