/* The CUDA runtime as torch needs it. torch links the shared libcudart, so a
 * preloaded function of the same name takes a call's place. redirect.c sends
 * the calls that are not here to cudart.c.
 *
 * torch orders its work through streams and events, so these keep that order:
 * a result that is read without waiting for it is wrong, as on a GPU. NCCL's
 * own runtime is linked statically, and never comes here. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"
#include "streams.h"

/* Devices and streams */

cudaError_t cudaPeekAtLastError(void) { return cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t *free, size_t *total) { return (cudaError_t)cuMemGetInfo(free, total); }
cudaError_t cudaDeviceSynchronize(void) { return (cudaError_t)cuCtxSynchronize(); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return (cudaError_t)cuStreamQuery(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return (cudaError_t)cuStreamSynchronize(stream); }

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

/* Memory. These wait for their stream, which CUDA allows an asynchronous call to do. */

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
  cuStreamSynchronize(stream);
  memmove(to, from, size);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
  cuStreamSynchronize(stream);
  memset(to, value, size);
  return cudaSuccess;
}

/* Events */

/* A place in a stream. It is never freed, since other streams may wait for it after its event has gone. */
struct mark {
  struct work work;
  _Atomic bool reached;
};

struct wait {
  struct work work;
  const struct mark *mark;
};

struct CUevent_st {
  struct mark *_Atomic mark; /* NULL until it is recorded */
};

static bool reach(struct work *work) { return true; }
static void announce(struct work *work) { ((struct mark *)work)->reached = true; }
static bool is_over(struct work *work) { return ((struct wait *)work)->mark->reached; }
static void discard(struct work *work) { free(work); }

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  *event = calloc(1, sizeof **event);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return cudaEventCreate(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  struct mark *mark = malloc(sizeof *mark);
  *mark = (struct mark){{reach, announce, .stream = stream}};
  event->mark = mark;
  streams_enqueue(&mark->work);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const struct mark *mark = event->mark;
  return mark && !mark->reached ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  while (cudaEventQuery(event) == cudaErrorNotReady) usleep(1000);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (!event->mark) return cudaSuccess;
  struct wait *wait = malloc(sizeof *wait);
  *wait = (struct wait){{is_over, discard, .stream = stream}, event->mark};
  streams_enqueue(&wait->work);
  return cudaSuccess;
}

/* Kernels. torch's own cannot run, and a test can see in the log whether it needed one. */

cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(void) {
  fprintf(stderr, "nccl-double: no stand-in for a kernel of torch's\n");
  return cudaErrorNotSupported;
}
