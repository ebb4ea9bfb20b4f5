# A project as its author would write it for a GPU.
NVCC = nvcc
FLAGS = -O2 -rdc=true --default-stream per-thread -gencode arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=sm_90

program: main.o kernels.o libtables.a
	$(NVCC) $(FLAGS) main.o kernels.o -L. -ltables -lcudadevrt -o $@

libtables.a: tables.o
	$(NVCC) -lib $^ -o $@

%.o: %.cu project.h
	$(NVCC) $(FLAGS) -c $< -o $@

%.o: %.cpp project.h
	$(NVCC) $(FLAGS) -c $< -o $@
