cmake_minimum_required(VERSION 3.25)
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
