# The worker's linker, which has no sanitizer, may load it too.
add_library(other-driver MODULE other_driver.c)
target_compile_options(other-driver PRIVATE -fno-sanitize=all)
target_link_options(other-driver PRIVATE -fno-sanitize=all)
target_link_libraries(other-driver PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(other-driver SYSTEM PRIVATE
    $<TARGET_PROPERTY:PkgConfig::opencl,INTERFACE_INCLUDE_DIRECTORIES>)

ob_system_test(move_opencl test_move_opencl.py)
ob_system_test(move_opencl_long test_move_opencl_long.py long)
ob_system_test(move_cuda test_move_cuda.py)
ob_system_test(move_cuda_long test_move_cuda_long.py long)
