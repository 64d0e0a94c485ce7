// What the clients that have no runtime share.
#define _GNU_SOURCE
#include <errno.h>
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
enum { CREATE_QUEUE = 0x02, CREATE_EVENT = 0x08, SET_EVENT = 0x0a, WAIT_EVENTS = 0x0c, ACQUIRE_VM = 0x15, ALLOCATE = 0x16 };
enum { FREE = 0x17, MAP = 0x18, SET_XNACK_MODE = 0x21, AVAILABLE_MEMORY = 0x23, EXPORT_DMABUF = 0x24 };
enum { VRAM = 1 << 0, GTT = 1 << 1, AQL_QUEUE_MEM = 1 << 27, WRITABLE = 1u << 31 };
struct vm { uint32_t drm_fd, gpu_id; };
struct buffer { uint64_t va_addr, size, handle, offset; uint32_t gpu_id, flags; };
struct map { uint64_t handle, device_ids_array_ptr; uint32_t n_devices, done; };

#define MUST(call) ((call) == 0 ? (void)0 : (perror(#call), exit(99)))
#define EXPECT(truth) ((truth) ? (void)0 : (fprintf(stderr, "line %d: not true: %s\n", __LINE__, #truth), exit(98)))

static int kfd, render_node;
static uint32_t gpu;

static inline void start(void) {
  kfd = open("/dev/kfd", O_RDWR);
  MUST(fscanf(fopen("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "r"), "%u", &gpu) - 1);
  struct vm vm = {.drm_fd = render_node = open("/dev/dri/renderD128", O_RDWR), .gpu_id = gpu};
  MUST(KFD(ACQUIRE_VM, vm));
}

static inline void* reserve(uint64_t size) { return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

// Its address is 0 if the driver refuses.
static inline struct buffer new_buffer(uint64_t size, uint32_t flags) {
  struct buffer buffer = {.va_addr = (uintptr_t)reserve(size), .size = size, .gpu_id = gpu, .flags = flags | WRITABLE};
  if (KFD(ALLOCATE, buffer) != 0) return (struct buffer){0};
  struct map map = {.handle = buffer.handle, .device_ids_array_ptr = (uintptr_t)&gpu, .n_devices = 1};
  MUST(KFD(MAP, map));
  return buffer;
}
