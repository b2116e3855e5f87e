# The native parts of the Python package; pip drives this through scikit-build-core.
cmake_minimum_required(VERSION 3.18)
project(iotwin LANGUAGES C CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/native/mpi_choice.py"
  OUTPUT_VARIABLE choice OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "No MPI: put mpicc on the PATH, or install the mpich wheel")
endif()
list(POP_FRONT choice origin)

if(origin STREQUAL "site")
  list(POP_FRONT choice wrapper launcher)
  set(MPI_C_COMPILER "${wrapper}" CACHE FILEPATH "")
  set(MPIEXEC_EXECUTABLE "${launcher}" CACHE FILEPATH "")
  message(STATUS "MPI: the site's, through ${MPI_C_COMPILER}")
else()
  # FindMPI would leave pip's temporary build directory in the run path, so link the file itself.
  list(POP_FRONT choice headers library)
  add_library(MPI::MPI_C SHARED IMPORTED)
  set_target_properties(MPI::MPI_C PROPERTIES
    IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${headers}")
  # From PREFIX/lib/pythonX.Y/site-packages/iotwin/bin to PREFIX/lib.
  set(CMAKE_INSTALL_RPATH "$ORIGIN/../../../../../lib")
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH OFF)
  # Any parallel I/O library on this machine belongs to another MPI.
  set(IOTWIN_LIBRARIES "" CACHE STRING "" FORCE)
  message(STATUS "MPI: the mpich wheel")
endif()

set(IOTWIN_ENGINE_DIRECTORY iotwin/bin CACHE STRING "")
add_subdirectory(native/engine)
# `iotwin kit` hands out the engine's sources.
install(DIRECTORY native/engine DESTINATION iotwin/share
  PATTERN tests EXCLUDE PATTERN build EXCLUDE PATTERN ".*" EXCLUDE)
install(FILES LICENSE DESTINATION iotwin/share)

set(IOTWIN_VOL_DIRECTORY iotwin/lib CACHE STRING "")
add_subdirectory(native/vol)
set(IOTWIN_RECORDER_DIRECTORY iotwin/lib CACHE STRING "")
add_subdirectory(native/recorder)
