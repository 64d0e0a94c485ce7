// A client of KFD with no runtime. Like HIP 7, it hears of a GPU error and goes on.
//
//   packets sdma|pm4|aql EXIT WORD...   runs the words, prints eight words of memory, and leaves by exit, _exit or exec
//   packets requests                    prints the result of requests that must be refused
//
// Memory starts as the words 0, 1, 2... Besides hexadecimal numbers, a WORD may be:
//   @N       the two words of the address of word N
//   N=WORD   nothing, but word N starts with that value, or N and N + 1 with that address
//   N:WORD   nothing, but the host stores that in word N after the doorbell, and first prints what word 0 then holds
//   N<FILE   nothing, but memory from word N on starts as that file
//   ?N       nothing, but the eight words from N on are printed, in place of the first
#include "kfd.h"

enum { PM4_QUEUE, SDMA_QUEUE, AQL_QUEUE };
enum { HARDWARE_EXCEPTION = 3, TIMED_OUT = 1 };
struct event { uint64_t page; uint32_t trigger, event_type, auto_reset, node, event_id, slot; };
struct awaited { uint64_t details[5]; uint32_t event_id, padding; };
struct wait { uint64_t events_ptr; uint32_t num_events, all, timeout, wait_result; };
struct queue {
  uint64_t ring_base_address, write_pointer_address, read_pointer_address, doorbell_offset;
  uint32_t ring_size, gpu_id, queue_type, queue_percentage, priority, id;
};

static void* allocate(uint32_t flags) { return (void*)new_buffer(1 << 16, flags | GTT).va_addr; }

// Gives the number of words.
static int store(uint32_t* place, const char* word, uint32_t* data) {
  uint64_t value = *word == '@' ? (uintptr_t)(data + atoi(word + 1)) : strtoul(word, NULL, 16);
  place[0] = value;
  if (*word == '@') place[1] = value >> 32;
  return *word == '@' ? 2 : 1;
}

static void run_packets(const char* kind, char** words) {
  uint32_t *ring = allocate(0), *data = allocate(0), count = 0;
  volatile uint64_t* pointers = allocate(0);
  for (int i = 0; i < 64; i++) data[i] = i;
  const char* late = NULL;
  int shown = 0;
  for (; *words; words++) {
    const char* sign = strpbrk(*words, "=:<?");
    if (!sign) count += store(ring + count, *words, data);
    else if (*sign == '=') store(data + atoi(*words), sign + 1, data);
    else if (*sign == '<') EXPECT(read(open(sign + 1, O_RDONLY), data + atoi(*words), 1 << 15) > 0);
    else if (*sign == '?') shown = atoi(sign + 1);
    else late = *words;
  }
  struct event hang = {.event_type = HARDWARE_EXCEPTION};
  MUST(KFD(CREATE_EVENT, hang));
  struct queue queue = {
      .ring_base_address = (uintptr_t)ring, .ring_size = 4096, .gpu_id = gpu, .queue_percentage = 100,
      .write_pointer_address = (uintptr_t)pointers, .read_pointer_address = (uintptr_t)(pointers + 16),
      .queue_type = *kind == 's' ? SDMA_QUEUE : *kind == 'p' ? PM4_QUEUE : AQL_QUEUE};
  MUST(KFD(CREATE_QUEUE, queue));
  volatile uint64_t* doorbell = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, kfd, queue.doorbell_offset);
  // The three kinds count bytes, words and packets.
  const uint64_t end = *kind == 's' ? 4 * count : *kind == 'p' ? count : 1;
  pointers[0] = end;
  *doorbell = *kind == 'a' ? 0 : end;
  if (late) {
    usleep(50000);
    printf("%x, ", data[0]);
    store(data + atoi(late), strchr(late, ':') + 1, data);
  }
  struct awaited event = {.event_id = hang.event_id};
  struct wait wait = {.events_ptr = (uintptr_t)&event, .num_events = 1, .timeout = 1};
  do MUST(KFD(WAIT_EVENTS, wait));
  while (wait.wait_result == TIMED_OUT && pointers[16] != end);
  for (int i = 0; i < 8; i++) printf("%x ", data[shown + i]);
}

static void make_requests(void) {
  struct event event = {.event_type = 99};
  uint64_t longer[2] = {0, 1};
  printf("%d ", allocate(AQL_QUEUE_MEM) == NULL);
  printf("%d ", allocate(1 << 10) == NULL);
  for (int again = 0; again < 2; again++) printf("%d ", KFD(CREATE_EVENT, event) != 0);
  printf("%d ", KFD(SET_EVENT, longer) != 0);
}

int main(int count, char** words) {
  start();
  if (count == 2) return make_requests(), 0;
  run_packets(words[1], words + 3);
  if (!strcmp(words[2], "_exit")) fflush(stdout), _exit(0);
  if (!strcmp(words[2], "exec")) fflush(stdout), execl("/bin/true", "true", (char*)0);
}
