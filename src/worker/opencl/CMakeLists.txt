add_library(ob_worker_opencl STATIC builds.c devices.c executor.c kernels.c memory.c objects.c partition.c
            probe.c schedule.c staging.c svm.c transfers.c)
target_link_libraries(ob_worker_opencl PUBLIC ob_wire PkgConfig::opencl)
