# The lines of Gloo, which PyTorch uses over TCP beside NCCL. docs/extending.md describes the keys.

# A job on one host works with it.
- id: gloo-fallback
  program: gloo
  contains: "Using the loopback address as fallback"
  role: progress
  matches:
    - "Warning: Unable to resolve hostname to a (local) address. Using the loopback address as fallback."
  near_misses:
    - "Warning: Using the first address as fallback."

- id: gloo-loopback
  program: gloo
  contains: "connectFullMesh failed"
  pattern: '(Gloo )?connectFullMesh failed'
  only_if: 'remote=\[(127\.|::1\])'
  role: cause
  in_context: true
  matches:
    - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] Connection refused, remote=[127.0.1.1]:9"
  near_misses:
    - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] Connection refused, remote=[192.0.2.7]:9"

- id: gloo-unreachable
  program: gloo
  contains: "connectFullMesh failed"
  pattern: '(Gloo )?connectFullMesh failed'
  only_if: 'remote=\['
  role: cause
  in_context: true
  matches:
    - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] Connection refused, remote=[192.0.2.7]:9"
  near_misses:
    - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] Connection refused, remote=[::1]:9"

- id: gloo-failed
  program: gloo
  contains: "connectFullMesh failed"
  pattern: '(Gloo )?connectFullMesh failed'
  role: cause
  in_context: true
  matches:
    - "RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error"
  near_misses:
    - "[Gloo] Rank 0 is connected to 1 peer ranks."

- id: gloo-interface
  program: gloo
  contains: "Error: "
  pattern: 'gloo.*Unable to find (address|interface) for'
  role: cause
  code: gloo-interface
  message: Gloo was given an interface or a name that has no address on this host.
  fix: Set GLOO_SOCKET_IFNAME on each host to the exact name of its management interface in `ip -brief address`.
  matches:
    - "RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:83] Unable to find address for: eth9"
  near_misses:
    - "LookupError: Unable to find address for: eth9"

- id: peer-gone
  program: gloo
  contains: "Error: "
  pattern: 'gloo.*Connection (closed|reset) by peer'
  role: consequence
  in_context: true
  matches:
    - "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:4000"
  near_misses:
    - "ConnectionResetError: [Errno 104] Connection reset by peer"
