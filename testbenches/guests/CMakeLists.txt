# scripts/test-guests runs the other boots. A guest in a guest is too slow for an instrumented simulator.
if(RNICSIM_COVERAGE)
    return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(boot IN ITEMS exec_peer nested_pvrdma nested_mlx5 nested_tap)
    add_test(NAME guests.${boot} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/guests_test.py ${boot})
    set_tests_properties(guests.${boot} PROPERTIES LABELS full TIMEOUT 4000 RESOURCE_LOCK guests
                         ENVIRONMENT RNICSIM_BUILD=${PROJECT_BINARY_DIR})
endforeach()
