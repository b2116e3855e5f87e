# The library that `iotwin record` preloads. It builds on its own with a C compiler alone: no MPI.
cmake_minimum_required(VERSION 3.18)
project(iotwin_recorder LANGUAGES C)

set(IOTWIN_RECORDER_DIRECTORY lib CACHE STRING "Where under the prefix the recorder is installed")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)

add_library(iotwin_recorder MODULE
  calls/listings.c calls/names.c calls/opens.c calls/processes.c calls/streams.c calls/threads.c
  calls/transfers.c calls/unseen.c
  mpi/files.c mpi/library.c mpi/types.c mpi/waits.c
  recording/descriptors.c recording/files.c recording/recorder.c recording/wrapping.c
  ../blocks/block_buffer.c ../blocks/block_file.c ../blocks/paths.c)
# A run path would be searched, at the storage's cost, by every process that is recorded.
set_target_properties(iotwin_recorder PROPERTIES
  C_STANDARD 11 C_STANDARD_REQUIRED ON C_VISIBILITY_PRESET hidden INSTALL_RPATH "")
target_include_directories(iotwin_recorder PRIVATE . ..)
target_compile_definitions(iotwin_recorder PRIVATE _GNU_SOURCE)
target_compile_options(iotwin_recorder PRIVATE -Wall -Wextra -ftls-model=initial-exec)
target_link_libraries(iotwin_recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS iotwin_recorder LIBRARY DESTINATION "${IOTWIN_RECORDER_DIRECTORY}")
