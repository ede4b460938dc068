add_executable(outboard
    main.c options.c output.c
    devices.c doctor.c env.c janitor.c join.c leave.c program.c run.c servers.c
)
target_sources(outboard PRIVATE sitter.c ssh.c tunnel.c)
target_link_libraries(outboard PRIVATE ob_client ob_doctor PkgConfig::jansson)
ob_install(outboard ${OB_BIN_DIR})

target_sources(outboard PRIVATE census.c invite.c kill.c move.c revoke.c serve.c sessions.c usage.c users.c)
target_link_libraries(outboard PRIVATE ob_gateway ob_sandbox)
