// Preloaded, it says that every disk has 1 MiB left.
#include <sys/statvfs.h>

int statvfs(const char* path, struct statvfs* disk) {
    *disk = (struct statvfs){.f_frsize = 4096, .f_blocks = 1 << 20, .f_bavail = 256};
    return 0;
}
