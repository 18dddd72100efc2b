"""What the facts say about the network: links, routes, paths and topology. Nothing here knows NCCL."""
