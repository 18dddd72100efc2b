/* A net plugin that loads and then declines, as Spectrum-X's does on an adapter that it does not know.
 * Every version of NCCL's plugin interface starts with a name and an init function. Some releases call
 * finalize after a failed init, and its place differs, so every other entry is a function that does nothing. */

enum { NCCL_INTERNAL_ERROR = 3, OTHER_FUNCTIONS = 40 };

struct plugin {
  const char *name;
  int (*init)(void);
  int (*others[OTHER_FUNCTIONS])(void);
};

static int decline(void) { return NCCL_INTERNAL_ERROR; }
static int do_nothing(void) { return 0; }

#define OFFER(version) \
  struct plugin ncclNetPlugin_v##version = {"Declining", decline, {[0 ... OTHER_FUNCTIONS - 1] = do_nothing}};
OFFER(9)
OFFER(10)
OFFER(11)
OFFER(12)
