// Reaches files in many ways. Built with and without _FORTIFY_SOURCE and 64-bit names.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

static char data[70000];
static volatile size_t ten = 10;
static long sum;

static void descriptors(void) {
  struct iovec parts[] = {{data, 3}, {data, 4}};
  int fd = open("plain", O_RDWR | O_CREAT | O_EXCL | O_DSYNC, 0600);
  sum += write(fd, data, 100) + pwrite(fd, data, 11, 500) + writev(fd, parts, 2);
  sum += pwritev(fd, parts, 2, 600) + pwritev2(fd, parts, 1, -1, 0) + lseek(fd, 20, SEEK_SET);
  sum += read(fd, data, ten) + pread(fd, data, ten, 602) + readv(fd, parts, 2);
  int copy = dup(fd);
  sum += write(copy, data, 1) + write(fd, data, 2) + close(fd) + write(copy, data, 4);
  if (fork() == 0) _exit(write(copy, data, 5) != 5);
  sum += wait(NULL) > 0;
  sum += write(copy, data, 6) + fsync(copy) + fdatasync(copy) + ftruncate(copy, 1000);
  int to = creat("copy", 0600);
  off_t at = 30;
  sum += sendfile(to, copy, &at, 8) + copy_file_range(copy, &at, to, NULL, 9, 0);
  sum += close(to) + close(copy);
  fd = open("copy", O_WRONLY | O_APPEND);
  sum += write(fd, data, 12) + dup2(fd, 9) + close(fd);
  pid_t child;
  sum +=
      posix_spawnp(&child, "sh", NULL, NULL, (char*[]){"sh", "-c", "echo ab >&9", NULL}, environ);
  sum += waitpid(child, NULL, 0) > 0;
  if (vfork() == 0) {
    close(9);
    execlp("true", "true", NULL);
    _exit(1);
  }
  sum += wait(NULL) > 0;
  sum += write(9, data, 13);
}

static void streams(void) {
  FILE* text = fopen("text", "w+");
  for (int n = 0; n < 3000; ++n) sum += fprintf(text, "%d\n", n) + putc_unlocked('x', text);
  sum += (long)fwrite(data, 1, sizeof data, text) + fseek(text, 5000, SEEK_SET);
  while (getc_unlocked(text) != EOF) ++sum;
  sum += fclose(text);
  text = fopen("text", "a");
  sum += setvbuf(text, data, _IOFBF, 512);
  for (int n = 0; n < 300; ++n) sum += fputs("abcdefg", text);
  text = freopen("wide", "w", text);
  // Left for exit() to drain.
  sum += fwprintf(text, L"%d", 12345);
}

static void names(void) {
  struct stat status;
  sum += mkdir("folder", 0700);
  const int folder = open("folder", O_RDONLY | O_DIRECTORY);
  sum += close(openat(folder, "a", O_WRONLY | O_CREAT, 0600)) + link("folder/a", "folder/b");
  sum += renameat(folder, "b", folder, "c") + fstatat(folder, "c", &status, 0);
  DIR* listing = opendir("folder");
  while (readdir(listing)) ++sum;
  sum += closedir(listing) + unlinkat(folder, "a", 0) + remove("folder/c") + close(folder);
  sum += remove("folder") + stat("missing", &status) + errno + open("missing", O_RDONLY) + errno;
  errno = EDOM;
  sum += stat("old", &status) + errno + open("old", O_RDONLY);
}

int main(void) {
  descriptors();
  streams();
  names();
  printf("%ld\n", sum);
  return 7;
}
