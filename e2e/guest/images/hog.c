// hog waits, climbs to a number of mebibytes, holds them, and succeeds.
//
// It has no handler for SIGTERM. So as a container's first process it runs on until the pod's
// grace period ends, and then exits with 137 like a task that ran out of memory.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, PAGE = 4096 };

static void usage(void) {
  fputs("usage: hog MEBIBYTES [HOLD_SECONDS=1 [MS_PER_MEBIBYTE=0 [WAIT_SECONDS=0]]]\n", stderr);
  exit(2);
}

static long number(const char *text) {
  char *end;
  long value = strtol(text, &end, 10);
  if (end == text || *end != '\0' || value < 0) {
    usage();
  }
  return value;
}

static void take_mebibyte(void) {
  char *memory = mmap(NULL, MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    perror("hog: mmap");
    exit(1);
  }
  // A page counts only once it is written.
  for (int offset = 0; offset < MEBIBYTE; offset += PAGE) {
    memory[offset] = 1;
  }
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 5) {
    usage();
  }
  long mebibytes = number(argv[1]);
  long hold_seconds = argc > 2 ? number(argv[2]) : 1;
  long step_ms = argc > 3 ? number(argv[3]) : 0;
  long wait_seconds = argc > 4 ? number(argv[4]) : 0;
  struct timespec step = {.tv_sec = step_ms / 1000, .tv_nsec = step_ms % 1000 * 1000000};

  sleep(wait_seconds);
  for (long taken = 0; taken < mebibytes; taken++) {
    take_mebibyte();
    if (step_ms > 0) {
      nanosleep(&step, NULL);
    }
  }
  printf("holding %ld MiB\n", mebibytes);
  fflush(stdout);
  sleep(hold_seconds);
  return 0;
}
