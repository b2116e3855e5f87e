# Builds the back ends that need a library, which must have been built with the MPI in MPI::MPI_C.
# One from another MPI links without complaint and crashes at its first call.

# The MPI libraries that a binary loads.
function(needed_mpi_libraries binary result)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${binary}" OUTPUT_VARIABLE headers ERROR_QUIET)
  string(REGEX MATCHALL "NEEDED +libmpi[^\n]*" libraries "${headers}")
  list(TRANSFORM libraries REPLACE "NEEDED +" "")
  set(${result} "${libraries}" PARENT_SCOPE)
endfunction()

function(shares_our_mpi candidate result)
  set(probe "${CMAKE_CURRENT_BINARY_DIR}/mpi_probe")
  file(WRITE "${probe}.c" "#include <mpi.h>\nint main(void) { return MPI_Barrier(MPI_COMM_WORLD); }\n")
  try_compile(IOTWIN_MPI_LINKS "${probe}.build" "${probe}.c"
    LINK_LIBRARIES MPI::MPI_C COPY_FILE "${probe}")
  needed_mpi_libraries("${probe}" ours)
  needed_mpi_libraries("${candidate}" theirs)
  set(${result} OFF PARENT_SCOPE)

  if(NOT ours OR NOT theirs)
    # A static library names no MPI, but Open MPI's symbols tell it from the MPICH family.
    file(STRINGS "${probe}" we_are_open REGEX "ompi_mpi_comm_world" LIMIT_COUNT 1)
    file(STRINGS "${candidate}" they_are_open REGEX "ompi_mpi_comm_world" LIMIT_COUNT 1)
    if((we_are_open AND they_are_open) OR (NOT we_are_open AND NOT they_are_open))
      set(${result} ON PARENT_SCOPE)
    endif()
    return()
  endif()

  get_filename_component(folder "${candidate}" DIRECTORY)
  set(our_files "")
  foreach(library IN LISTS MPI_C_LIBRARIES)
    get_filename_component(library "${library}" REALPATH)
    list(APPEND our_files "${library}")
  endforeach()
  foreach(name IN LISTS theirs)
    # Another library of the same name beside it could be loaded in place of ours.
    get_filename_component(beside "${folder}/${name}" REALPATH)
    if(name IN_LIST ours AND (NOT our_files OR NOT EXISTS "${beside}" OR beside IN_LIST our_files))
      set(${result} ON PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# backends/NAME.cmake sets `headers` and `libraries`, or else `obstacle` to why it cannot.
function(optional_backend name)
  if(NOT IOTWIN_LIBRARIES STREQUAL "AUTO" AND NOT name IN_LIST IOTWIN_LIBRARIES)
    return()
  endif()
  set(obstacle "")
  set(headers "")
  set(libraries "")
  include("backends/${name}.cmake")
  # The list is empty where the compiler itself brings the library and MPI, as on Cray.
  if(libraries AND NOT obstacle)
    list(GET libraries 0 first)
    if(TARGET "${first}")
      get_target_property(first "${first}" LOCATION)
    endif()
    shares_our_mpi("${first}" is_matching)
    if(NOT is_matching)
      set(obstacle "${first} belongs to another MPI")
    endif()
  endif()

  if(NOT obstacle)
    message(STATUS "Building with ${title}")
    string(TOUPPER "${name}" capitals)
    target_sources(iotwin-engine PRIVATE "backends/${name}.cpp")
    target_compile_definitions(iotwin-engine PRIVATE "IOTWIN_WITH_${capitals}")
    target_include_directories(iotwin-engine SYSTEM PRIVATE ${headers})
    target_link_libraries(iotwin-engine PRIVATE ${libraries})
  elseif(IOTWIN_LIBRARIES STREQUAL "AUTO")
    message(STATUS "No ${title} (${obstacle}): the engine will refuse workloads that need it")
  else()
    message(FATAL_ERROR
      "This workload needs a ${title} of your MPI, but ${obstacle}. Load its module, or give "
      "-D${prefix_variable}=PREFIX, and configure again in a new build directory.")
  endif()
endfunction()
