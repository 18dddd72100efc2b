/* Wraps the NCCL calls whose kernels would move data. The real function always
 * runs first, so its connection set-up decides success; exchange.c then
 * delivers the result. redirect.c sends each ncclXxx to wrap_ncclXxx here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "exchange.h"
#include "streams.h"

enum { SUCCESS = 0, INVALID_ARGUMENT = 4, IN_PROGRESS = 7, COPY = -1 };

struct unique_id { unsigned char bytes[128]; };

/* Set on the way into a wrapper, because a process may hold several copies of NCCL. */
__thread void *wrapped_function __attribute__((tls_model("initial-exec")));

static __thread int inside, group_depth;
static __thread struct operation *group;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator *communicators;

/* NCCL calls its own public functions too, and `inside` tells those calls apart. */
#define CALL(name, function, ...) ({ \
  inside++; \
  int result_ = ((__typeof__(&wrap_##name))(function))(__VA_ARGS__); \
  inside--; \
  result_; \
})

static bool accepted(int result) { return result == SUCCESS || result == IN_PROGRESS; }

/* Another function of the library that `function` is in. */
static void *sibling(void *function, const char *name) {
  Dl_info info;
  dladdr(function, &info);
  return dlsym(dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

static uint64_t hash(const void *data, size_t size) {
  uint64_t value = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; i++) value = (value ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
  return value;
}

static struct communicator *find(void *handle, bool remove) {
  pthread_mutex_lock(&lock);
  struct communicator **link = &communicators;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  struct communicator *found = *link;
  if (found && remove) *link = found->next;
  pthread_mutex_unlock(&lock);
  return found;
}

static int created(int result, void **handle, uint64_t key, int rank, int size) {
  if (inside || !accepted(result) || !*handle) return result;
  struct communicator *communicator = malloc(sizeof *communicator);
  pthread_mutex_lock(&lock);
  *communicator = (struct communicator){*handle, key, rank, size, .next = communicators};
  communicators = communicator;
  pthread_mutex_unlock(&lock);
  return result;
}

int wrap_ncclCommInitRank(void **handle, int size, struct unique_id id, int rank) {
  int result = CALL(ncclCommInitRank, wrapped_function, handle, size, id, rank);
  return created(result, handle, hash(&id, sizeof id), rank, size);
}

int wrap_ncclCommInitRankConfig(void **handle, int size, struct unique_id id, int rank, void *config) {
  int result = CALL(ncclCommInitRankConfig, wrapped_function, handle, size, id, rank, config);
  return created(result, handle, hash(&id, sizeof id), rank, size);
}

static int number_of(void *handle, int (*query)(void *handle, int *number)) {
  int number;
  if (query(handle, &number) != SUCCESS) abort();
  return number;
}

/* Every rank of the parent takes part in each split, so they all count alike. Blocking communicators only. */
int wrap_ncclCommSplit(void *parent_handle, int color, int order, void **handle, void *config) {
  void *function = wrapped_function;
  int result = CALL(ncclCommSplit, function, parent_handle, color, order, handle, config);
  struct communicator *parent = find(parent_handle, false);
  if (inside || !parent) return result;
  uint64_t origin[] = {parent->key, parent->splits++, color};
  if (result != SUCCESS || !*handle) return result;
  int rank = number_of(*handle, sibling(function, "ncclCommUserRank"));
  int size = number_of(*handle, sibling(function, "ncclCommCount"));
  return created(result, handle, hash(origin, sizeof origin), rank, size);
}

int wrap_ncclCommGetAsyncError(void *handle, int *state) {
  int result = CALL(ncclCommGetAsyncError, wrapped_function, handle, state);
  struct communicator *communicator = find(handle, false);
  if (!inside && communicator && result == SUCCESS && *state == SUCCESS) communicator->connecting = false;
  return result;
}

int wrap_ncclCommAbort(void *handle) {
  void *function = wrapped_function;
  struct communicator *communicator = find(handle, true);
  if (communicator) exchange_close(communicator);
  free(communicator);
  return CALL(ncclCommAbort, function, handle);
}

/* NCCL's own orderly ends would wait for ever, for transfers that its proxy never saw happen. */
static bool drained(void *handle) {
  struct communicator *communicator = find(handle, false);
  if (!communicator || !communicator->used) return false;
  streams_drain(communicator);
  return true;
}

int wrap_ncclCommFinalize(void *handle) {
  return drained(handle) ? SUCCESS : CALL(ncclCommFinalize, wrapped_function, handle);
}

int wrap_ncclCommDestroy(void *handle) {
  void *function = wrapped_function;
  if (drained(handle)) return CALL(ncclCommDestroy, sibling(function, "ncclCommAbort"), handle);
  free(find(handle, true));
  return CALL(ncclCommDestroy, function, handle);
}

int wrap_ncclGroupStart(void) {
  if (!inside) group_depth++;
  return CALL(ncclGroupStart, wrapped_function);
}

static int submit(int result) {
  for (struct operation *operation = group; operation; operation = operation->next)
    if (result == IN_PROGRESS) operation->communicator->connecting = true;
  if (accepted(result)) exchange_submit(group);
  else
    for (struct operation *next; group; group = next) next = group->next, free(group);
  group = NULL;
  return result;
}

int wrap_ncclGroupEnd(void) {
  int result = CALL(ncclGroupEnd, wrapped_function);
  return inside || !group_depth || --group_depth ? result : submit(result);
}

static int note(int result, void *handle, int reduction, struct operation operation) {
  if (inside || !accepted(result)) return result;
  struct communicator *communicator = operation.communicator = find(handle, false);
  if (!communicator || communicator->size > MAX_RANKS || !exchange_supports(operation.type, reduction)) {
    fprintf(stderr, "nccl-double: no stand-in for this communicator, data type or reduction\n");
    return INVALID_ARGUMENT;
  }
  communicator->used = true;
  struct operation **end = &group;
  while (*end) end = &(*end)->next;
  *(*end = malloc(sizeof operation)) = operation;
  return group_depth ? result : submit(result);
}

#define OPERATION(name, reduction, description, ...) \
  struct operation operation = {UNPACK description, .count = count, .type = type, .stream = stream}; \
  return note(CALL(name, wrapped_function, __VA_ARGS__, handle, stream), handle, reduction, operation)
#define UNPACK(...) __VA_ARGS__

int wrap_ncclAllReduce(void *from, void *to, size_t count, int type, int reduction, void *handle, CUstream stream) {
  OPERATION(ncclAllReduce, reduction, (ALL_REDUCE, from, to), from, to, count, type, reduction);
}

int wrap_ncclReduceScatter(void *from, void *to, size_t count, int type, int reduction, void *handle, CUstream stream) {
  OPERATION(ncclReduceScatter, reduction, (REDUCE_SCATTER, from, to), from, to, count, type, reduction);
}

int wrap_ncclAllGather(void *from, void *to, size_t count, int type, void *handle, CUstream stream) {
  OPERATION(ncclAllGather, COPY, (ALL_GATHER, from, to), from, to, count, type);
}

int wrap_ncclBroadcast(void *from, void *to, size_t count, int type, int root, void *handle, CUstream stream) {
  OPERATION(ncclBroadcast, COPY, (BROADCAST, from, to, .peer = root), from, to, count, type, root);
}

/* The older form, in place, which torch calls. */
int wrap_ncclBcast(void *buffer, size_t count, int type, int root, void *handle, CUstream stream) {
  OPERATION(ncclBcast, COPY, (BROADCAST, buffer, buffer, .peer = root), buffer, count, type, root);
}

int wrap_ncclSend(void *from, size_t count, int type, int peer, void *handle, CUstream stream) {
  OPERATION(ncclSend, COPY, (SEND, from, NULL, .peer = peer), from, count, type, peer);
}

int wrap_ncclRecv(void *to, size_t count, int type, int peer, void *handle, CUstream stream) {
  OPERATION(ncclRecv, COPY, (RECEIVE, NULL, to, .peer = peer), to, count, type, peer);
}
