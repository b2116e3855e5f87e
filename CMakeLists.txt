# The native parts of the Python package; pip drives this through scikit-build-core.
cmake_minimum_required(VERSION 3.18)
project(iotwin LANGUAGES C CXX)

set(IOTWIN_ENGINE_DIRECTORY iotwin/bin CACHE STRING "")
add_subdirectory(native/engine)
