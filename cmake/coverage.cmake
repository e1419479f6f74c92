# Line counters for scripts/coverage.
add_link_options(--coverage)

function(rnicsim_count_lines target)
    # Little of these runs for each packet, and optimising instrumented code doubles its build time.
    if(target MATCHES "^(rnicsim(_scenario|_system|_workloads|_observe|_run|_platform|_bridges|_ethernet|_verbs|_qemu|_exec|_kit|_device|_speed)?|fuzz_.*|.*_benchmark)$")
        target_compile_options(${target} PRIVATE -O0)
    endif()

    # The testbenches' own lines are of no interest, and counting them would double their build time.
    cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    if(folder MATCHES "^testbenches" AND NOT folder MATCHES "^testbenches/kit")
        return()
    endif()
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:--coverage>)

    get_target_property(type ${target} TYPE)
    if(type MATCHES "EXECUTABLE|MODULE_LIBRARY")
        target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/testbenches/coverage/last_words.c)
    endif()
    if(type STREQUAL "MODULE_LIBRARY")
        target_compile_definitions(${target} PRIVATE RNICSIM_COVERAGE)
        target_compile_options(${target} PRIVATE -fprofile-update=atomic)
    endif()
endfunction()
