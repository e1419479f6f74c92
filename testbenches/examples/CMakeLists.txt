# The examples, under the project's warnings and sanitizers. cli.InstalledPackage builds them as a user would.
function(rnicsim_example folder program)
    add_subdirectory(${PROJECT_SOURCE_DIR}/examples/${folder} ${folder})
    rnicsim_compile_settings(${program})
    target_compile_options(${program} PRIVATE -O0)
endfunction()

function(rnicsim_example_test name)
    add_test(NAME examples.${name} COMMAND ${ARGN})
    set_tests_properties(examples.${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
endfunction()

rnicsim_example(fixture random_traffic)
rnicsim_example(foreign_platform foreign_platform)
rnicsim_example(own_interface own_interface)

find_package(verilator QUIET)
if(verilator_FOUND)
    rnicsim_example(rtl rtl_in_the_adapter)
    # Most of this target is Verilator's own code, which is not ours to lint.
    set_target_properties(verilated_msix PROPERTIES EXPORT_COMPILE_COMMANDS OFF SYSTEM ON)
    target_compile_options(verilated_msix PRIVATE -O0)
    set(rtl_example rtl_in_the_adapter)
else()
    set(rtl_example sh -c "echo Verilator is not installed && exit 77")
endif()

foreach(timing IN ITEMS lt at)
    rnicsim_example_test(RandomTraffic/${timing} random_traffic simulation.timing=${timing})
    rnicsim_example_test(ForeignPlatform/${timing} foreign_platform ${timing})
    rnicsim_example_test(OwnInterface/${timing} own_interface ${timing})
    set_tests_properties(examples.OwnInterface/${timing} PROPERTIES FAIL_REGULAR_EXPRESSION "(error|warning)\\[")
    rnicsim_example_test(RtlInTheAdapter/${timing} ${rtl_example} ${timing})
endforeach()
