add_link_options(LINKER:--as-needed)
# Lazy binding lets the programs start on an older driver that lacks some of the entry points.
target_link_options(scenario_host INTERFACE -static-libstdc++ LINKER:-z,lazy)
