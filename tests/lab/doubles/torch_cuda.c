/* What torch calls in libcuda.so.1, beyond what NCCL and the ctypes runner do. */
#include <cuda.h>

#include "gpu.h"

/* The stand-in's primary contexts exist from the start. */
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  *flags = 0;
  *active = 1;
  return gpu_index(device) >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
