# The HDF5 connector. It builds on its own with a C compiler alone: it needs no HDF5 and no MPI.
cmake_minimum_required(VERSION 3.18)
project(iotwin_vol LANGUAGES C)

set(IOTWIN_VOL_DIRECTORY lib CACHE STRING "Where under the prefix the connector is installed")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)

add_library(iotwin_vol MODULE
  callbacks/attributes.c callbacks/datasets.c callbacks/files.c callbacks/groups.c
  callbacks/handles.c callbacks/links.c callbacks/plumbing.c callbacks/stored_size.c
  recording/describe.c recording/objects.c recording/recorder.c
  recording/span.c
  ../blocks/block_buffer.c ../blocks/block_file.c ../blocks/paths.c
  library.c plugin.c settings.c)
set_target_properties(iotwin_vol PROPERTIES
  C_STANDARD 11 C_STANDARD_REQUIRED ON C_VISIBILITY_PRESET hidden)
target_include_directories(iotwin_vol PRIVATE . ..)
target_compile_definitions(iotwin_vol PRIVATE _GNU_SOURCE)
target_compile_options(iotwin_vol PRIVATE -Wall -Wextra)
target_link_libraries(iotwin_vol PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# H5close unloads plugins, which would lose the state of the trace.
target_link_options(iotwin_vol PRIVATE "LINKER:-z,nodelete")
install(TARGETS iotwin_vol LIBRARY DESTINATION "${IOTWIN_VOL_DIRECTORY}")
