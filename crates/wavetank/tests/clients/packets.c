// A client of KFD with no runtime. Like HIP 7, it hears of a GPU error and goes on.
//
//   packets sdma|pm4|aql EXIT WORD...   runs the words, prints eight words of memory, and leaves by exit, _exit or exec
//   packets requests                    prints the result of requests that must be refused
//   packets open                        prints whether each way to open a device has given the device
//
// The word `@N` stands for the two words of the address of word N of that memory, which starts as 0, 1, 2...
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// As in Linux's kfd_ioctl.h, which Debian 12 can't include.
#define KFD(number, argument) ioctl(kfd, _IOC(_IOC_READ | _IOC_WRITE, 'K', number, sizeof argument), &argument)
enum { CREATE_QUEUE = 0x02, CREATE_EVENT = 0x08, SET_EVENT = 0x0a, WAIT_EVENTS = 0x0c, ACQUIRE_VM = 0x15, ALLOCATE = 0x16, MAP = 0x18 };
enum { GTT = 1 << 1, AQL_QUEUE_MEM = 1 << 27, WRITABLE = 1u << 31 };
enum { PM4_QUEUE, SDMA_QUEUE, AQL_QUEUE };
enum { HARDWARE_EXCEPTION = 3, TIMED_OUT = 1 };
struct vm { uint32_t drm_fd, gpu_id; };
struct buffer { uint64_t va_addr, size, handle, offset; uint32_t gpu_id, flags; };
struct map { uint64_t handle, device_ids_array_ptr; uint32_t n_devices, done; };
struct event { uint64_t page; uint32_t trigger, event_type, auto_reset, node, event_id, slot; };
struct awaited { uint64_t details[5]; uint32_t event_id, padding; };
struct wait { uint64_t events_ptr; uint32_t num_events, all, timeout, wait_result; };
struct queue {
  uint64_t ring_base_address, write_pointer_address, read_pointer_address, doorbell_offset;
  uint32_t ring_size, gpu_id, queue_type, queue_percentage, priority, id;
};

#define MUST(call) ((call) == 0 ? (void)0 : (perror(#call), exit(99)))

static int kfd;
static uint32_t gpu;

static void start(void) {
  kfd = open("/dev/kfd", O_RDWR);
  MUST(fscanf(fopen("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "r"), "%u", &gpu) - 1);
  struct vm vm = {.drm_fd = open("/dev/dri/renderD128", O_RDWR), .gpu_id = gpu};
  MUST(KFD(ACQUIRE_VM, vm));
}

static void* allocate(uint32_t flags) {
  void* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  flags |= GTT | WRITABLE;
  struct buffer buffer = {.va_addr = (uintptr_t)page, .size = 4096, .gpu_id = gpu, .flags = flags};
  if (KFD(ALLOCATE, buffer) != 0) return NULL;
  struct map map = {.handle = buffer.handle, .device_ids_array_ptr = (uintptr_t)&gpu, .n_devices = 1};
  MUST(KFD(MAP, map));
  return page;
}

static void run_packets(const char* kind, char** words) {
  uint32_t *ring = allocate(0), *data = allocate(0), count = 0;
  volatile uint64_t* pointers = allocate(0);
  for (int i = 0; i < 8; i++) data[i] = i;
  for (; *words; words++) {
    uint64_t value = **words == '@' ? (uintptr_t)(data + atoi(*words + 1)) : strtoul(*words, NULL, 16);
    ring[count++] = value;
    if (**words == '@') ring[count++] = value >> 32;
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
  struct awaited event = {.event_id = hang.event_id};
  struct wait wait = {.events_ptr = (uintptr_t)&event, .num_events = 1, .timeout = 1};
  do MUST(KFD(WAIT_EVENTS, wait));
  while (wait.wait_result == TIMED_OUT && pointers[16] != end);
  for (int i = 0; i < 8; i++) printf("%x ", data[i]);
}

static void make_requests(void) {
  struct event event = {.event_type = 99};
  uint64_t longer[2] = {0, 1};
  printf("%d ", allocate(AQL_QUEUE_MEM) == NULL);
  printf("%d ", allocate(1 << 10) == NULL);
  for (int again = 0; again < 2; again++) printf("%d ", KFD(CREATE_EVENT, event) != 0);
  printf("%d ", KFD(SET_EVENT, longer) != 0);
}

static void print_is_device(int fd) {
  struct stat status;
  printf("%d ", fstat(fd, &status) == 0 && S_ISCHR(status.st_mode));
}

int main(int count, char** words) {
  if (!strcmp(words[1], "open")) {
    print_is_device(fileno(fopen("/dev/kfd", "r+")));
    print_is_device(openat(open("/dev/dri", O_RDONLY), "renderD128", O_RDWR));
    print_is_device(open("/dev/dri//renderD128", O_RDWR));
    return 0;
  }
  start();
  if (count == 2) return make_requests(), 0;
  run_packets(words[1], words + 3);
  if (!strcmp(words[2], "_exit")) fflush(stdout), _exit(0);
  if (!strcmp(words[2], "exec")) fflush(stdout), execl("/bin/true", "true", (char*)0);
}
