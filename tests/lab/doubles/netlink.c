/* Lets an emulated arm64 program hear the kernel's own answers over netlink.
 * qemu translates the messages of each netlink socket that it sees being made,
 * and refuses those that it does not know, such as RTM_GETNEIGH. x86-64 and
 * arm64 lay these messages out alike, so no translation is needed. */
#ifdef __aarch64__
#define _GNU_SOURCE
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns a copy of `fd` whose kind qemu does not know, or -1. qemu follows dup, but not SCM_RIGHTS. */
static int untracked_copy(int fd, int flags) {
  char byte = 0;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
  struct iovec data = {&byte, 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &fd, sizeof fd);

  int ends[2], copy = -1;
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends)) return -1;
  if (sendmsg(ends[0], &message, 0) == 1 && recvmsg(ends[1], &message, flags) == 1 && CMSG_FIRSTHDR(&message))
    memcpy(&copy, CMSG_DATA(rights), sizeof copy);
  close(ends[0]);
  close(ends[1]);
  return copy;
}

int socket(int family, int type, int protocol) {
  int fd = syscall(SYS_socket, family, type, protocol);
  if (fd < 0 || family != AF_NETLINK) return fd;
  int copy = untracked_copy(fd, type & SOCK_CLOEXEC ? MSG_CMSG_CLOEXEC : 0);
  close(fd);
  return copy;
}
#endif
