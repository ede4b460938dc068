add_executable(puppet-opencl puppet.c puppet_opencl.c)
target_link_libraries(puppet-opencl PRIVATE ob_base PkgConfig::opencl)
add_executable(puppet-cuda puppet.c puppet_cuda.c)
target_link_libraries(puppet-cuda PRIVATE outboard_cuda cuda_headers)

ob_unit_test(limits_settings test_settings.c LIBRARIES ob_gateway)
ob_unit_test(limits_guards test_guards.c LIBRARIES ob_gateway)

ob_system_test(limits_quotas test_quotas.py)
ob_system_test(limits_watchdog test_watchdog.py)
ob_system_test(limits_logins test_logins.py)
ob_system_test(limits_certificate test_certificate.py)
ob_system_test(limits_long test_limits_long.py long)
