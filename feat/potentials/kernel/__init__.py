"""The batched force-field kernel: one source of terms, trajectories and jumps for CPU and GPU.

The source is written for one replica and a handful of primitives. `lanes` gives the CPU's, where a value is a SIMD
vector of replicas; `cuda` gives the GPU's, where the threads of a block share one replica's terms.
"""
