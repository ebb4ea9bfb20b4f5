file(GLOB cudart_sources CONFIGURE_DEPENDS *.c)
add_library(eft_cudart SHARED ${cudart_sources})
target_include_directories(eft_cudart PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(eft_cudart PRIVATE eft_public Threads::Threads ${CMAKE_DL_LIBS})
# Its threads and its signal handler outlive a plug-in that brought it in.
target_link_options(eft_cudart PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
package_target(eft_cudart lib)

# With lib/cuda first on the linker's path, each of NVIDIA's names for the runtime leads here.
foreach(name libcudart.so libcudart_static.a)
    package_file(${CMAKE_CURRENT_SOURCE_DIR}/redirect.ld lib/cuda/${name})
endforeach()
