#pragma once
#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, SEND, RECEIVE };
enum { MAX_RANKS = 64 };

/* What the stand-in knows of an NCCL communicator. */
struct communicator {
  void *handle;
  uint64_t key; /* the same on all its ranks, and on no other communicator */
  int rank, size;
  unsigned splits, collectives, sent[MAX_RANKS], received[MAX_RANKS];
  bool used;
  _Atomic bool connecting; /* non-blocking, and its last call is not yet known to have succeeded */
  struct communicator *next;
};

struct operation {
  enum kind kind;
  const char *source;
  char *target;
  size_t count;
  int type, peer; /* `peer` is a broadcast's root */
  struct communicator *communicator;
  CUstream stream;
  unsigned sequence;
  bool posted, finished, corrupt, stall;
  struct operation *next;
};

bool exchange_supports(int type, int reduction);
/* Takes over a list of operations, one call's or one group's, and has their streams carry them out. */
void exchange_submit(struct operation *operations);
/* Drops a communicator's unfinished operations, and the messages that wait for this rank. */
void exchange_close(struct communicator *communicator);
