# Finds a parallel HDF5 that was built with the MPI in MPI::MPI_C. One from another MPI links
# without complaint and crashes at its first call. Sets HDF5_OBSTACLE to why there is none, if so.

# The MPI libraries that a binary loads.
function(needed_mpi_libraries binary result)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${binary}" OUTPUT_VARIABLE headers ERROR_QUIET)
  string(REGEX MATCHALL "NEEDED +libmpi[^\n]*" libraries "${headers}")
  list(TRANSFORM libraries REPLACE "NEEDED +" "")
  set(${result} "${libraries}" PARENT_SCOPE)
endfunction()

function(shares_our_mpi hdf5 result)
  set(probe "${CMAKE_CURRENT_BINARY_DIR}/mpi_probe")
  file(WRITE "${probe}.c" "#include <mpi.h>\nint main(void) { return MPI_Barrier(MPI_COMM_WORLD); }\n")
  try_compile(IOTWIN_MPI_LINKS "${probe}.build" "${probe}.c"
    LINK_LIBRARIES MPI::MPI_C COPY_FILE "${probe}")
  needed_mpi_libraries("${probe}" ours)
  needed_mpi_libraries("${hdf5}" theirs)
  set(${result} OFF PARENT_SCOPE)

  if(NOT ours OR NOT theirs)
    # A static library names no MPI, but Open MPI's symbols tell it from the MPICH family.
    file(STRINGS "${probe}" we_are_open REGEX "ompi_mpi_comm_world" LIMIT_COUNT 1)
    file(STRINGS "${hdf5}" they_are_open REGEX "ompi_mpi_comm_world" LIMIT_COUNT 1)
    if((we_are_open AND they_are_open) OR (NOT we_are_open AND NOT they_are_open))
      set(${result} ON PARENT_SCOPE)
    endif()
    return()
  endif()

  get_filename_component(folder "${hdf5}" DIRECTORY)
  set(our_files "")
  foreach(library IN LISTS MPI_C_LIBRARIES)
    get_filename_component(library "${library}" REALPATH)
    list(APPEND our_files "${library}")
  endforeach()
  foreach(name IN LISTS theirs)
    # Another library of the same name beside HDF5 could be loaded in place of ours.
    get_filename_component(beside "${folder}/${name}" REALPATH)
    if(name IN_LIST ours AND (NOT our_files OR NOT EXISTS "${beside}" OR beside IN_LIST our_files))
      set(${result} ON PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 COMPONENTS C QUIET)
set(HDF5_OBSTACLE "")
if(NOT HDF5_FOUND)
  set(HDF5_OBSTACLE "none was found")
elseif(NOT HDF5_IS_PARALLEL)
  set(HDF5_OBSTACLE "the one found is serial")
elseif(HDF5_C_LIBRARIES)
  # The list is empty where the compiler itself brings HDF5 and MPI, as on Cray.
  list(GET HDF5_C_LIBRARIES 0 hdf5_library)
  if(TARGET "${hdf5_library}")
    get_target_property(hdf5_library "${hdf5_library}" LOCATION)
  endif()
  shares_our_mpi("${hdf5_library}" is_matching)
  if(NOT is_matching)
    set(HDF5_OBSTACLE "${hdf5_library} belongs to another MPI")
  endif()
endif()
