add_executable(puppet-opencl puppet.c puppet_opencl.c)
target_link_libraries(puppet-opencl PRIVATE ob_base PkgConfig::opencl)
add_executable(puppet-cuda puppet.c puppet_cuda.c)
target_link_libraries(puppet-cuda PRIVATE outboard_cuda cuda_headers)

ob_system_test(limits_quotas test_quotas.py)
