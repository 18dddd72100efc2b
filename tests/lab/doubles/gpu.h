/* The modelled GPUs. Their identity comes from the environment so that the
 * CUDA and NVML stand-ins agree. */
#pragma once
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline const char *gpu_setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value ? value : fallback;
}

static inline const char *gpu_name(void) { return gpu_setting("DOUBLE_GPU_NAME", "NVIDIA GB10"); }
static inline int gpu_present(void) { return atoi(gpu_setting("DOUBLE_GPU_PRESENT", "1")); }
static inline int gpu_discrete(void) { return atoi(gpu_setting("DOUBLE_GPU_DISCRETE", "0")); }
static inline int gpu_nvlinks(void) { return atoi(gpu_setting("DOUBLE_GPU_NVLINKS", "0")); }
static inline int gpu_busy(void) { return atoi(gpu_setting("DOUBLE_GPU_BUSY", "0")); }
static inline int gpu_sm(void) { return atoi(gpu_setting("DOUBLE_GPU_SM", "121")); }
static inline int gpu_multicast(void) { return atoi(gpu_setting("DOUBLE_GPU_MULTICAST", "0")); }
static inline int gpu_driver_version(void) { return atoi(gpu_setting("DOUBLE_GPU_DRIVER", "13000")); }

/* Bus ids have one length, and a comma between them. A GPU's index is its place there, as in NVML. */
enum { BUS_ID_SIZE = sizeof "0000:00:00.0", MOST_GPUS = 16 };
struct bus_id { char text[BUS_ID_SIZE]; };

static inline const char *gpu_bus_ids(void) { return gpu_setting("DOUBLE_GPU_BUS_ID", "000F:01:00.0"); }
static inline int gpu_count(void) { return gpu_present() ? (strlen(gpu_bus_ids()) + 1) / BUS_ID_SIZE : 0; }

static inline struct bus_id gpu_bus_id(int index) {
  struct bus_id id = {""};
  memcpy(id.text, gpu_bus_ids() + index * BUS_ID_SIZE, BUS_ID_SIZE - 1);
  return id;
}

/* The index of a CUDA ordinal, or -1. CUDA_VISIBLE_DEVICES is read as numbers, up to the first that names no GPU. */
static inline int gpu_index(int ordinal) {
  char *list = getenv("CUDA_VISIBLE_DEVICES"), *end;
  if (!list) return ordinal >= 0 && ordinal < gpu_count() ? ordinal : -1;
  for (;; list = end + (*end == ',')) {
    long index = strtol(list, &end, 10);
    if (end == list || index < 0 || index >= gpu_count()) return -1;
    if (ordinal-- == 0) return index;
  }
}

/* NCCL refuses two ranks with one GPU UUID, so it is derived from the host name. */
static inline void gpu_uuid(int index, unsigned char bytes[16]) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  memset(bytes, 0, 16);
  for (size_t i = 0; host[i]; i++) bytes[i % 16] = bytes[i % 16] * 31 + host[i];
  bytes[15] += index;
}

#define GPU_MEMORY_BYTES (120ULL << 30)
#define GPU_MULTIPROCESSORS 48
#define GPU_SHARED_MEMORY_OPTIN 101376
#define GPU_C2C_LINKS 8
#define GPU_C2C_LINK_MBPS 43125
