// pause waits for SIGTERM, then succeeds. It is the process of every pod's sandbox.
#include <signal.h>
#include <unistd.h>

static void succeed(int signal_number) {
  (void)signal_number;
  _exit(0);
}

int main(void) {
  // The first process of a container ignores every signal that it has no handler for.
  signal(SIGTERM, succeed);
  for (;;) {
    pause();
  }
}
