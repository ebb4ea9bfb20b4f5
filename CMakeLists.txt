cmake_minimum_required(VERSION 3.25...3.31)
project(eft VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
find_package(Threads REQUIRED)

# The build tree holds the Python package just as the wheel does, and its parts find each other by relative paths.
set(package ${PROJECT_BINARY_DIR}/python/eft)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(installs ON)

# Builds `target` into `folder` of the package, and installs it there.
function(package_target target folder)
    file(RELATIVE_PATH to_lib ${package}/${folder} ${package}/lib)
    set_target_properties(${target} PROPERTIES
        ARCHIVE_OUTPUT_DIRECTORY ${package}/${folder}
        LIBRARY_OUTPUT_DIRECTORY ${package}/${folder}
        RUNTIME_OUTPUT_DIRECTORY ${package}/${folder}
        INSTALL_RPATH "$ORIGIN/${to_lib}")
    if(installs)
        install(TARGETS ${target} DESTINATION ${folder})
    endif()
endfunction()

# Likewise for a source file, which becomes `path` in the package.
function(package_file source path)
    string(MAKE_C_IDENTIFIER copy_${path} target)
    get_filename_component(folder ./${path} DIRECTORY)
    add_custom_command(OUTPUT ${package}/${path} COMMAND ${CMAKE_COMMAND} -E copy ${source} ${package}/${path}
                       DEPENDS ${source} VERBATIM)
    add_custom_target(${target} ALL DEPENDS ${package}/${path})
    if(installs)
        install(FILES ${package}/${path} DESTINATION ${folder})
    endif()
endfunction()

# The prelude, and the headers that generated C starts with, are built into the library as text.
file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/prelude/*.py src/*/support/*.h)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
    OUTPUT embedded.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DFILES=${embedded}" -DOUTPUT=embedded.c
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS cmake/embed.cmake ${embedded_paths}
    VERBATIM)

set(folders base ir front opt ptx cpu gpu sim runtime)
list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.c")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
add_library(eft_objects OBJECT ${sources} embedded.c)
target_include_directories(eft_objects PUBLIC include PRIVATE src)
target_compile_definitions(eft_objects PRIVATE EFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(eft_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(eft SHARED)
target_link_libraries(eft PUBLIC eft_objects)
target_link_options(eft PRIVATE LINKER:-z,nodelete) # its threads and signal handlers outlive dlclose
package_target(eft lib)
package_file(${PROJECT_SOURCE_DIR}/include/eft.h include/eft.h)

# The command and the extension see the library through eft.h alone.
add_library(eft_public INTERFACE)
target_include_directories(eft_public INTERFACE include)
target_link_libraries(eft_public INTERFACE eft)

add_subdirectory(src/cudart)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(eft_command ${command_sources})
set_target_properties(eft_command PROPERTIES OUTPUT_NAME eft)
target_link_libraries(eft_command PRIVATE eft_public)
package_target(eft_command bin)

if(NOT SKBUILD)
    add_executable(softmax examples/softmax.c)
    set_target_properties(softmax PROPERTIES INSTALL_RPATH "$ORIGIN/python/eft/lib")
    target_link_libraries(softmax PRIVATE eft_public)
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
    add_subdirectory(python)
endif()
