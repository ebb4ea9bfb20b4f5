/* A linker script that stands in for NVIDIA's CUDA runtime. */
INPUT(-left_cudart)
