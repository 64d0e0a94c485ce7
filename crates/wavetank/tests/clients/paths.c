// Every way in which a program may come upon the driver's files.
#include "kfd.h"

#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

static int is_device(int fd) {
  struct stat status;
  return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode);
}

static int holds(int fd, const char* text) {
  char bytes[64] = "";
  return read(fd, bytes, sizeof bytes - 1) > 0 && !strcmp(bytes, text);
}

static void opening(void) {
  const int root = open("/", O_RDONLY), sys = open("/sys", O_RDONLY), dri = open("/dev/dri", O_RDONLY);
  EXPECT(is_device(fileno(fopen("/dev/kfd", "r+"))) && is_device(fileno(freopen("/dev/kfd", "r", tmpfile()))));
  EXPECT(is_device(openat(dri, "renderD128", O_RDWR)) && is_device(openat(dri, "../kfd", O_RDWR)));
  EXPECT(is_device(open("//dev/./dri//renderD128", O_RDWR)) && is_device(openat(root, "dev/kfd", O_RDWR)));
  EXPECT(holds(openat(sys, "class//drm/card0/device/vendor", O_RDONLY), "0x1002\n"));
  EXPECT(holds(open("/sys/class/drm/card0/../renderD128/dev", O_RDONLY), "226:128\n"));
  EXPECT(is_device(openat(dri, "../null", O_RDONLY)) && access("/dev/dri/../zero", R_OK) == 0);
  EXPECT(open("/dev/dri/renderD129", O_RDWR) == -1 && errno == ENOENT);
}

static void examining(void) {
  const int fd = open("/dev/dri/renderD128", O_RDWR);
  struct stat status;
  struct statx more;
  EXPECT(fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(226, 128));
  EXPECT(statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &more) == 0 && S_ISCHR(more.stx_mode) && more.stx_rdev_minor == 128);
  EXPECT(fstatat(open("/dev", O_RDONLY), "kfd", &status, 0) == 0 && S_ISCHR(status.st_mode));
  char link[64], target[64] = "";
  sprintf(link, "/proc/self/fd/%d", fd);
  EXPECT(readlink(link, target, sizeof target) == 19 && !strncmp(target, "/dev/dri/renderD128", 19));
  struct statfs system;
  EXPECT(statfs("/sys/class/kfd/kfd", &system) == 0 && system.f_type == SYSFS_MAGIC);
  EXPECT(fstatfs(open("/sys/class/drm", O_RDONLY), &system) == 0 && system.f_type == SYSFS_MAGIC);
}

static void bare_system_calls(void) {
  const int fd = syscall(SYS_openat, AT_FDCWD, "/dev/kfd", O_RDWR);
  uint32_t version[2] = {0};
  EXPECT(syscall(SYS_ioctl, fd, _IOR('K', 1, version), version) == 0 && version[0] == 1);
  struct stat status;
  EXPECT(syscall(SYS_fstat, fd, &status) == 0 && S_ISCHR(status.st_mode));
  EXPECT(syscall(SYS_stat, "/dev/dri/card0", &status) == 0 && status.st_rdev == makedev(226, 0));
  EXPECT(syscall(SYS_access, "/sys/module/amdgpu/parameters/noretry", R_OK) == 0);
  EXPECT(syscall(SYS_open, "/dev/missing", O_RDONLY) == -1 && errno == ENOENT && syscall(SYS_getpid) == getpid());
}

// The type of an entry that is listed once.
static int listed(const char* folder, const char* name) {
  DIR* listing = opendir(folder);
  int count = 0, type = 0;
  for (int pass = 0; pass < 2; pass++, rewinddir(listing))
    for (struct dirent* entry; errno = 0, entry = readdir(listing);)
      if (!strcmp(entry->d_name, name)) count++, type = entry->d_type;
  EXPECT(errno == 0 && count == 2 && closedir(listing) == 0);
  return type;
}

static int is_kfd(const struct dirent* entry) { return !strcmp(entry->d_name, "kfd") || !strcmp(entry->d_name, "null"); }

static int devices_walked;
static int count_device(const char* path, const struct stat* status, int kind, struct FTW* place) {
  devices_walked += !strcmp(path, "/dev/dri/card0") && !strcmp(path + place->base, "card0") && S_ISCHR(status->st_mode);
  return 0;
}

static void listing(void) {
  EXPECT(listed("/dev", "kfd") == DT_CHR && listed("/dev/", "dri") == DT_DIR && listed("/dev/dri", "card0") == DT_CHR);
  EXPECT(listed("/sys/module", "amdgpu") == DT_DIR && listed("/sys/bus/pci/devices", "0a3d:01:00.0") == DT_LNK);
  struct dirent** entries;
  EXPECT(scandir("/dev", &entries, is_kfd, alphasort) == 2 && !strcmp(entries[0]->d_name, "kfd"));
  EXPECT(scandirat(open("/dev", O_RDONLY), "dri", &entries, NULL, alphasort) == 4 && entries[3]->d_type == DT_CHR);
  glob_t found;
  EXPECT(glob("/sys/class/dr[m]/render*/device/vendor", 0, NULL, &found) == 0 && found.gl_pathc == 1);
  EXPECT(!strcmp(found.gl_pathv[0], "/sys/class/drm/renderD128/device/vendor"));
  EXPECT(nftw("/dev/dri", count_device, 4, FTW_PHYS) == 0 && devices_walked == 1);
}

static void changing_folder(void) {
  EXPECT(chdir("/sys/class/drm") == 0 && !strcmp(getcwd(NULL, 0), "/sys/class/drm"));
  EXPECT(holds(open("card0/dev", O_RDONLY), "226:0\n") && !strcmp(realpath("../kfd", NULL), "/sys/class/kfd"));
  EXPECT(chdir("..") == 0 && access("mem/null", F_OK) == 0);
}

int main(void) {
  const char* hooked[] = {"hipMalloc", "hipMemcpy", "hipLaunchKernel", "__hipRegisterFatBinary", "hsa_iterate_agents"};
  for (int i = 0; i < 5; i++) EXPECT(dlsym(RTLD_DEFAULT, hooked[i]) == NULL && dlerror() != NULL);
  opening(), examining(), bare_system_calls(), listing(), changing_folder();
}
