/* The cuBLAS calls behind torch.mm, with which `inspect bench` keeps a GPU
 * busy. Nothing reads that product, and as with every kernel it is not computed. */
#include <stdlib.h>

enum { SUCCESS = 0 };

#define SUCCEEDS(name) int name(void) { return SUCCESS; }

int cublasCreate_v2(void **handle) {
  *handle = malloc(1);
  return SUCCESS;
}

SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasSgemm_v2)
