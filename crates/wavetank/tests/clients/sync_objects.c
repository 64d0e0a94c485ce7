// DRM's sync objects, with the results that Linux's drm_syncobj.c gives.
#include "kfd.h"

#include <pthread.h>

// Linux's own header, where it is installed.
#if __has_include(<drm/amdgpu_drm.h>)
#include <drm/amdgpu_drm.h>
#else
struct drm_get_cap { uint64_t capability, value; };
struct drm_prime_handle { uint32_t handle, flags, fd; };
struct drm_syncobj_create { uint32_t handle, flags; };
struct drm_syncobj_destroy { uint32_t handle, pad; };
struct drm_syncobj_handle { uint32_t handle, flags, fd, pad; };
struct drm_syncobj_array { uint64_t handles; uint32_t count_handles, pad; };
struct drm_syncobj_timeline_array { uint64_t handles, points; uint32_t count_handles, flags; };
struct drm_syncobj_transfer { uint32_t src_handle, dst_handle; uint64_t src_point, dst_point; uint32_t flags, pad; };
struct drm_syncobj_wait { uint64_t handles, timeout_nsec; uint32_t count_handles, flags, first_signaled, pad; };
struct drm_syncobj_timeline_wait { uint64_t handles, points, timeout_nsec; uint32_t count_handles, flags, first, pad; };
#define DRM_IOWR(number, type) _IOWR('d', number, type)
enum {
  DRM_IOCTL_GET_CAP = DRM_IOWR(0x0c, struct drm_get_cap),
  DRM_IOCTL_PRIME_FD_TO_HANDLE = DRM_IOWR(0x2e, struct drm_prime_handle),
  DRM_IOCTL_SYNCOBJ_CREATE = DRM_IOWR(0xbf, struct drm_syncobj_create),
  DRM_IOCTL_SYNCOBJ_DESTROY = DRM_IOWR(0xc0, struct drm_syncobj_destroy),
  DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD = DRM_IOWR(0xc1, struct drm_syncobj_handle),
  DRM_IOCTL_SYNCOBJ_WAIT = DRM_IOWR(0xc3, struct drm_syncobj_wait),
  DRM_IOCTL_SYNCOBJ_RESET = DRM_IOWR(0xc4, struct drm_syncobj_array),
  DRM_IOCTL_SYNCOBJ_SIGNAL = DRM_IOWR(0xc5, struct drm_syncobj_array),
  DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT = DRM_IOWR(0xca, struct drm_syncobj_timeline_wait),
  DRM_IOCTL_SYNCOBJ_QUERY = DRM_IOWR(0xcb, struct drm_syncobj_timeline_array),
  DRM_IOCTL_SYNCOBJ_TRANSFER = DRM_IOWR(0xcc, struct drm_syncobj_transfer),
  DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL = DRM_IOWR(0xcd, struct drm_syncobj_timeline_array),
};
enum { DRM_COMMAND_BASE = 0x40, DRM_AMDGPU_GEM_VA = 8, DRM_CAP_SYNCOBJ_TIMELINE = 0x14, DRM_SYNCOBJ_CREATE_SIGNALED = 1 };
enum { DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL = 1, DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT = 2 };
enum { AMDGPU_VA_OP_MAP = 1, AMDGPU_VA_OP_UNMAP = 2, AMDGPU_VM_PAGE_READABLE = 2 };
#endif

// `drm_amdgpu_gem_va` as from Linux 6.16.
struct gem_va {
  uint32_t handle, pad, operation, flags;
  uint64_t va_address, offset_in_bo, map_size, vm_timeline_point;
  uint32_t vm_timeline_syncobj_out, num_syncobj_handles;
  uint64_t input_fence_syncobj_handles;
};
#define GEM_VA DRM_IOWR(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_VA, struct gem_va)

static int error_of(unsigned long request, void* argument) { return ioctl(render_node, request, argument) ? errno : 0; }

static uint32_t create(uint32_t flags) {
  struct drm_syncobj_create create = {.flags = flags};
  MUST(error_of(DRM_IOCTL_SYNCOBJ_CREATE, &create));
  return create.handle;
}

static int on_timeline(unsigned long request, uint32_t handle, uint64_t* point) {
  return error_of(request, &(struct drm_syncobj_timeline_array){(uintptr_t)&handle, (uintptr_t)point, 1});
}

static uint64_t query(uint32_t handle) {
  uint64_t point = 99;
  MUST(on_timeline(DRM_IOCTL_SYNCOBJ_QUERY, handle, &point));
  return point;
}

static int wait_for(uint32_t handle, uint64_t point, int64_t timeout, uint32_t flags) {
  struct drm_syncobj_timeline_wait wait = {(uintptr_t)&handle, (uintptr_t)&point, timeout, 1, flags};
  return error_of(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, &wait);
}

static void* signal_nine(void* handle) {
  usleep(20000);
  MUST(on_timeline(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, *(uint32_t*)handle, &(uint64_t){9}));
  return NULL;
}

static void timelines(void) {
  const uint32_t patient = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT;
  uint32_t timeline = create(0), other = create(0);
  EXPECT(query(timeline) == 0 && wait_for(timeline, 0, 0, 0) == EINVAL && wait_for(timeline, 1, 0, patient) == ETIME);
  pthread_t thread;
  MUST(pthread_create(&thread, NULL, signal_nine, &timeline));
  EXPECT(wait_for(timeline, 7, INT64_MAX, patient) == 0 && query(timeline) == 9);
  MUST(on_timeline(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, timeline, &(uint64_t){3}));
  EXPECT(query(timeline) == 9 && wait_for(timeline, 10, 0, 0) == EINVAL);
  EXPECT(error_of(DRM_IOCTL_SYNCOBJ_TRANSFER, &(struct drm_syncobj_transfer){timeline, other, 10, 4}) == EINVAL);
  MUST(error_of(DRM_IOCTL_SYNCOBJ_TRANSFER, &(struct drm_syncobj_transfer){timeline, other, 8, 4}));
  EXPECT(query(other) == 4);
  MUST(error_of(DRM_IOCTL_SYNCOBJ_DESTROY, &(struct drm_syncobj_destroy){other}));
  EXPECT(wait_for(other, 0, 0, 0) == ENOENT);
}

static void plain_fences(void) {
  uint32_t handles[] = {create(0), create(DRM_SYNCOBJ_CREATE_SIGNALED)};
  struct drm_syncobj_wait any = {(uintptr_t)handles, 0, 2, DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT}, all = any;
  all.flags |= DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL;
  EXPECT(error_of(DRM_IOCTL_SYNCOBJ_WAIT, &any) == 0 && any.first_signaled == 1);
  EXPECT(error_of(DRM_IOCTL_SYNCOBJ_WAIT, &all) == ETIME);
  MUST(error_of(DRM_IOCTL_SYNCOBJ_SIGNAL, &(struct drm_syncobj_array){(uintptr_t)handles, 1}));
  MUST(error_of(DRM_IOCTL_SYNCOBJ_WAIT, &all));
  MUST(error_of(DRM_IOCTL_SYNCOBJ_RESET, &(struct drm_syncobj_array){(uintptr_t)handles, 2}));
  EXPECT(error_of(DRM_IOCTL_SYNCOBJ_WAIT, &any) == ETIME);
}

// What newer thunks do for HIP's virtual memory.
static void mappings_signal(void) {
  struct buffer buffer = new_buffer(4096, VRAM);
  *(int*)buffer.va_addr = 42;
  struct { uint64_t handle; uint32_t flags, fd; } exported = {buffer.handle};
  MUST(KFD(EXPORT_DMABUF, exported));
  struct drm_prime_handle prime = {.fd = exported.fd};
  MUST(error_of(DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime));
  uint32_t timeline = create(0), input = create(0);
  int* window = reserve(4096);
  struct gem_va va = {prime.handle, 0, AMDGPU_VA_OP_MAP, AMDGPU_VM_PAGE_READABLE, (uintptr_t)window, 0, 4096,
                      1, timeline, 1, (uintptr_t)&input};
  EXPECT(error_of(GEM_VA, &va) == EINVAL && query(timeline) == 0);
  input = create(DRM_SYNCOBJ_CREATE_SIGNALED);
  EXPECT(error_of(GEM_VA, &va) == 0 && wait_for(timeline, 1, 0, 0) == 0 && *window == 42);
  va.operation = AMDGPU_VA_OP_UNMAP, va.vm_timeline_point = 2;
  EXPECT(error_of(GEM_VA, &va) == 0 && query(timeline) == 2);
  // There is nothing left to unmap, so no point is added.
  va.vm_timeline_point = 3;
  EXPECT(error_of(GEM_VA, &va) != 0 && query(timeline) == 2);
}

int main(void) {
  start();
  struct drm_get_cap capability = {DRM_CAP_SYNCOBJ_TIMELINE};
  EXPECT(error_of(DRM_IOCTL_GET_CAP, &capability) == 0 && capability.value == 1);
  timelines(), plain_fences(), mappings_signal();
  EXPECT(error_of(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &(struct drm_syncobj_handle){create(0)}) == EINVAL);
}
