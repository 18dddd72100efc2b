# PyTorch's lines, and other callers' words for a call to NCCL that failed. docs/extending.md describes the keys.

- id: watchdog
  program: pytorch
  contains: "atchdog "
  pattern: "Watchdog caught collective|NCCL's watchdog got stuck|detected by watchdog at work"
  also:
    - contains: " timed out"
      pattern: 'Heartbeat monitor timed out|WorkNCCL\(.{0,200} timed out in blocking wait'
    - contains: " dump signal "
      pattern: '(Received a|Observed flight recorder) dump signal'
    - contains: "Error: "
      pattern: 'failed to pass monitoredBarrier'
    - contains: "Timeout at NCCL work: "
  role: consequence
  in_context: true
  matches:
    - "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(OpType=ALLREDUCE)"
    - "[Rank 1] Heartbeat monitor timed out! Process will be terminated after dumping debug info."
    - "[PG ID 0 PG GUID 0 Rank 1] Received a dump signal due to a collective timeout from rank 0"
    - "RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms"
    - "[Rank 1] Timeout at NCCL work: 7, last enqueued NCCL work: 8, last completed NCCL work: 6."
  near_misses:
    - "[Rank 1] NCCL watchdog thread started"

- id: mismatch
  program: pytorch
  contains: "Detected mismatch between collectives on ranks"
  role: cause
  code: rank-diverged
  message: PyTorch found that the ranks made different calls.
  fix: Make every rank issue the same collectives in the same order. `inspect hang` names the rank that strayed.
  blames_peer: true
  matches:
    - "RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running collective: BARRIER"
  near_misses:
    - "RuntimeError: size mismatch between the weights on ranks 0 and 1"

- id: old-library
  program: pytorch
  contains: "Error: "
  pattern: 'undefined symbol: nccl'
  role: cause
  code: nccl-shadowed
  message: A libnccl that is too old for this PyTorch was loaded before its own.
  fix: Take it out of LD_PRELOAD and LD_LIBRARY_PATH, or upgrade it. `inspect verify` shows what each rank loads.
  matches:
    - "ImportError: libtorch_cuda.so: undefined symbol: ncclCommResume"
  near_misses:
    - "ImportError: libtorch_cuda.so: undefined symbol: cudaGraphLaunch"

- id: no-store
  program: pytorch
  contains: "Rendezvous"
  pattern: '\.RendezvousConnectionError: '
  also:
    - contains: "Error: "
      pattern: 'The client socket has (timed out|failed to connect to any)'
  role: cause
  code: bootstrap-interface
  message: A rank could not reach PyTorch's rendezvous, so the job failed before NCCL could matter.
  fix: >-
    See that rank 0 started. Give it an address that every host reaches (--master-addr, --dist-init-addr or
    VLLM_HOST_IP), use host networking, and let the firewall pass that port.
  waits: true
  matches:
    - "torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the store has failed."
    - "torch.distributed.DistNetworkError: The client socket has timed out after 60000ms"
  near_misses:
    - "[W socket.cpp:7] [c10d] The client socket has failed to connect to [host-0]:29500 (errno: 97)"

- id: port-taken
  program: pytorch
  contains: "Error: "
  pattern: 'The server socket has failed to listen'
  role: cause
  code: step-failed
  message: The rendezvous port is in use, so the job failed before NCCL could matter.
  fix: Stop what is left of an earlier run (`ss -ltnp` shows it), or choose another --master-port.
  matches:
    - "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address."
  near_misses:
    - "[W socket.cpp:7] [c10d] The server socket has failed to listen on [::]:29500 (errno: 98)"

- id: not-joined
  program: pytorch
  contains: "Rendezvous"
  pattern: '\.RendezvousTimeoutError(:|\s*$)'
  also:
    - contains: "Error: "
      pattern: 'waiting for clients\. \d+/\d+ clients joined|Timed out initializing process group'
  role: cause
  code: step-timeout
  message: Some ranks never joined PyTorch's rendezvous, so the job failed before NCCL could matter.
  fix: Read the other hosts' logs. Each needs the same master address and world size, and a node rank of its own.
  waits: true
  blames_peer: true
  matches:
    - "torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError"
    - "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."
  near_misses:
    - "    raise RendezvousTimeoutError"

- id: no-root
  program: pytorch
  contains: "Error: "
  pattern: 'is setting up NCCL communicator and retr'
  role: cause
  code: step-timeout
  message: The first rank of a group never began to create its communicator. The ranks that report it were waiting.
  fix: >-
    Read that rank's log: it crashed, skipped the call, or was still busy. If it is only slow, raise the `timeout` of
    init_process_group.
  waits: true
  blames_peer: true
  matches:
    - "RuntimeError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0]"
  near_misses:
    - "INFO rank 1 is setting up NCCL communicator and retrieving its id"

- id: duplicate-runtime
  kind: exception
  program: engines
  contains: "Duplicate NCCL runtime"
  role: cause
  in_context: true
  severity: warning
  code: nccl-shadowed
  message: One process has mapped two copies of libnccl.
  fix: >-
    Keep one libnccl: replace the file in the nvidia-nccl wheel. `inspect verify` shows what each rank loads.
  matches:
    - "AssertionError: Duplicate NCCL runtime found in the current system"
  near_misses:
    - "INFO Found one NCCL runtime"

- id: exception
  program: pytorch
  contains: " timed out"
  pattern: 'Some NCCL operations have failed or timed out'
  also:
    - contains: "'c10::Dist"
      pattern: "throwing an instance of 'c10::Dist\\w+Error'"
    - contains: "Error: "
      pattern:
        - '\bnccl[A-Z]\w+Error:|\bDist[A-Z]\w+Error: |\bNcclError: '
        - '\bnccl[A-Z]\w+(\(.{0,300}\))? failed'
    - contains: ["NCCL error", "NCCL Error", "NCCL failure", "NCCL communicator was abort"]
      pattern:
        - "NCCL [eE]rror( in:|:| \\d+:| \\S+:\\d+ ')|Test NCCL failure|NCCL communicator was abort"
        - 'NCCL failure\b'
    - contains: "unhandled "
      pattern: 'unhandled (system|cuda) error'
  role: consequence
  in_context: true
  fallback: true
  matches:
    - "[Rank 1] Some NCCL operations have failed or timed out."
    - "terminate called after throwing an instance of 'c10::DistBackendError'"
    - "ncclSystemError: System call (e.g. socket, malloc) or external library call failed"
    - "UnknownError: ncclCommInitRank failed: invalid usage"
    - "host-0: Test NCCL failure common.cu:7 'invalid usage'"
    - "NCCL failure in the all-reduce"
    - "all_reduce returned unhandled system error"
  near_misses:
    - "INFO NCCL error handling is enabled"
