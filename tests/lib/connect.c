// connect HOST PORT: looks a name up with the C library's resolver, and connects to each of its addresses at once.
// tests/images links it with glibc and with musl. It prints a line for each address, as "probe connect" does.
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

int main(int argc, char **argv) {
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
  if (argc != 3) return 2;
  int failure = getaddrinfo(argv[1], argv[2], &hints, &found);
  if (failure) {
    puts(failure == EAI_NONAME ? "no such host" : gai_strerror(failure));
    return 0;
  }
  for (; found; found = found->ai_next) {
    puts(connect(socket(found->ai_family, SOCK_STREAM, 0), found->ai_addr, found->ai_addrlen) ? "refused" : "connected");
  }
  return 0;
}
