# The lines of nccl-tests that carry no value. docs/extending.md describes the keys.

- id: test-began
  program: nccl-tests
  contains: "# nThread "
  role: progress
  matches:
    - "# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor)"
  near_misses:
    - "nThreads=4"

- id: test-passed
  program: nccl-tests
  contains: "# Out of bounds values : 0 OK"
  role: progress
  matches:
    - "# Out of bounds values : 0 OK"
  near_misses:
    - "# Out of bounds values : 10 FAILED"

# The test ran to its end, so this explains no failure. The check of the results reports it.
- id: test-wrong
  program: nccl-tests
  contains: "# Out of bounds values : "
  pattern: '# Out of bounds values : \d+ FAILED'
  role: progress
  matches:
    - "# Out of bounds values : 12 FAILED"
  near_misses:
    - "# Out of bounds values : 0 OK"
