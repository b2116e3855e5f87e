find_package(GTest REQUIRED)
add_executable(interpreter-tests interpreter_test.cpp)
target_link_libraries(interpreter-tests PRIVATE interpreter GTest::gtest_main)
