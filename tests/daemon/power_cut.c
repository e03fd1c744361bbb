/* Preloaded into the daemon. Each fsync under $SYNC_WATCH copies what it made durable into
 * $SYNC_DISK: a file's bytes under its inode number, or the directory's names into "listing".
 * That folder is then all that would survive a power cut. */
#define _GNU_SOURCE
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int fsync(int descriptor) {
    const char *watched = getenv("SYNC_WATCH"), *disk = getenv("SYNC_DISK");
    char link[64], path[PATH_MAX] = "", draft[PATH_MAX], copy[PATH_MAX];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || fstat(descriptor, &status)) return -1;
    if (strncmp(path, watched, strlen(watched))) return 0;

    snprintf(draft, sizeof draft, "%s/draft", disk);
    FILE *out = fopen(draft, "w");
    if (S_ISDIR(status.st_mode)) {
        snprintf(copy, sizeof copy, "%s/listing", disk);
        DIR *directory = opendir(path);
        for (struct dirent *entry; (entry = readdir(directory));)
            fprintf(out, "%s %llu\n", entry->d_name, (unsigned long long)entry->d_ino);
        closedir(directory);
    } else {
        snprintf(copy, sizeof copy, "%s/%llu", disk, (unsigned long long)status.st_ino);
        static char block[1 << 16];
        ssize_t size;
        for (off_t at = 0; (size = pread(descriptor, block, sizeof block, at)) > 0; at += size)
            fwrite(block, 1, (size_t)size, out);
    }
    fclose(out);
    return rename(draft, copy);
}

int fdatasync(int descriptor) { return fsync(descriptor); }
