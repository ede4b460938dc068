add_library(ob_gateway STATIC calls.c channel.c config.c gateway.c http.c lobby.c loop.c metrics.c network.c port.c
    process.c roster.c sessions.c sessions_start.c sessions_talk.c
    state.c store.c users.c workers.c)
target_sources(ob_gateway PRIVATE admission.c certificate.c footprint.c limits.c priority.c
    quantity.c throttle.c watchdog.c)
target_link_libraries(ob_gateway PUBLIC ob_wire
    PRIVATE PkgConfig::inih PkgConfig::microhttpd PkgConfig::sqlite)
