"""A simulated NVIDIA card. Tensors keep real values in RAM, report `cuda:0`, and count against the card's memory.

It shows device mix-ups, running out of memory, uploads, and what a CUDA graph may not do. It shows nothing of real
kernels, pinned memory, fragmentation or speed. Cards and models are 1/1024 of their real size.
"""
