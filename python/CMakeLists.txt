# Only the wheel takes these: `cmake --install` gives the library, its header and the command.
set(installs ${SKBUILD})

file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
Python_add_library(eft_extension MODULE ${extension_sources})
set_target_properties(eft_extension PROPERTIES OUTPUT_NAME _eft SUFFIX .abi3.so)
target_compile_definitions(eft_extension PRIVATE Py_LIMITED_API=0x030B0000)
target_compile_options(eft_extension PRIVATE -fno-plt)
target_link_libraries(eft_extension PRIVATE eft_public)
package_target(eft_extension .)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/eft eft/*.py eft/*.pyi eft/*.typed)
foreach(module IN LISTS modules)
    package_file(${CMAKE_CURRENT_SOURCE_DIR}/eft/${module} ${module})
endforeach()
