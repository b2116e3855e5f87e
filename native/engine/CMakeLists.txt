# The engine. It builds on its own, as in a kit, with CMake and MPI alone.
cmake_minimum_required(VERSION 3.18)
project(iotwin_engine LANGUAGES C CXX)

set(IOTWIN_LIBRARIES AUTO CACHE STRING
  "The optional back ends to insist on, by their names; AUTO builds those whose library is found")
option(IOTWIN_TESTS "Build the interpreter's tests, which need GoogleTest but no MPI" OFF)
set(IOTWIN_ENGINE_DIRECTORY bin CACHE STRING "Where under the prefix the engine is installed")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)

add_library(interpreter STATIC
  backends/null.cpp backends/posix.cpp backends/ring.cpp backends/stdio.cpp
  interpreter/access_cursor.cpp interpreter/arrays.cpp interpreter/context.cpp
  interpreter/evaluator.cpp interpreter/interpreter.cpp interpreter/open_files.cpp
  interpreter/payload.cpp interpreter/publications.cpp interpreter/transfers.cpp
  interpreter/gathering.cpp interpreter/thread_steps.cpp interpreter/threads.cpp
  interpreter/nonblocking.cpp interpreter/verifier.cpp interpreter/caching.cpp interpreter/ledger.cpp
  plan/document.cpp plan/plan.cpp plan/table.cpp
  recording/record_files.cpp recording/recorder.cpp recording/watchdog.cpp
  support/process.cpp support/slurm.cpp support/unseen.cpp)
target_compile_features(interpreter PUBLIC cxx_std_17)
target_include_directories(interpreter PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(interpreter PUBLIC Threads::Threads)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 9)
  target_link_libraries(interpreter PUBLIC stdc++fs)
endif()
# Fortified builds call __read_chk and the like, which Darshan does not see.
target_compile_options(interpreter PUBLIC -U_FORTIFY_SOURCE -Wall -Wextra)

if(IOTWIN_TESTS)
  add_subdirectory(tests)
endif()

if(NOT TARGET MPI::MPI_C)
  find_package(MPI REQUIRED COMPONENTS C)
endif()
if(NOT IOTWIN_LAUNCHER)
  set(IOTWIN_LAUNCHER "${MPIEXEC_EXECUTABLE}")
endif()

add_executable(iotwin-engine
  main.cpp options.cpp backends/mpiio.cpp backends/registry.cpp
  parallel/mpi_job.cpp parallel/preflight.cpp parallel/rank.cpp)
target_link_libraries(iotwin-engine PRIVATE interpreter MPI::MPI_C)
target_compile_definitions(iotwin-engine PRIVATE
  MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX "IOTWIN_LAUNCHER=\"${IOTWIN_LAUNCHER}\"")

include(OptionalBackends.cmake)
optional_backend(hdf5)
optional_backend(pnetcdf)

if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set_target_properties(iotwin-engine PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS iotwin-engine RUNTIME DESTINATION "${IOTWIN_ENGINE_DIRECTORY}")
