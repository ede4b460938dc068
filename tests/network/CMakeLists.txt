add_executable(counter-opencl counter.c counter_opencl.c)
target_link_libraries(counter-opencl PRIVATE PkgConfig::opencl)
add_executable(counter-cuda counter.c counter_cuda.c)
target_link_libraries(counter-cuda PRIVATE outboard_cuda cuda_headers)

foreach(subject cuts resume namespaces ssh)
    ob_system_test(network_${subject} test_${subject}.py)
endforeach()
ob_system_test(network_cuts_long test_cuts_long.py long)
