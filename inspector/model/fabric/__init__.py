"""What the facts say about the wires: links, routes, paths and topology. Nothing here knows NCCL."""
