/* A net plugin that loads and then declines, as Spectrum-X's does on an adapter that it does not know.
 * Every version of NCCL's plugin interface starts with a name and an init function. */

enum { NCCL_INTERNAL_ERROR = 3, OTHER_FUNCTIONS = 40 };

struct plugin {
  const char *name;
  int (*init)(void);
  void *others[OTHER_FUNCTIONS];
};

static int decline(void) { return NCCL_INTERNAL_ERROR; }

#define OFFER(version) struct plugin ncclNetPlugin_v##version = {"Declining", decline};
OFFER(9)
OFFER(10)
OFFER(11)
OFFER(12)
