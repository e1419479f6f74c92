# scripts/fuzz builds these with libFuzzer. Otherwise each is a test that runs its seeds and some random changes to them.
option(RNICSIM_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)

function(rnicsim_fuzz_target name)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_driver ${ARGN})
    rnicsim_compile_settings(fuzz_${name})
    if(RNICSIM_LIBFUZZER)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_test(NAME fuzz.${name} COMMAND fuzz_${name})
    endif()
endfunction()

add_library(fuzz_driver OBJECT $<IF:$<BOOL:${RNICSIM_LIBFUZZER}>,write_seeds.cpp,replay.cpp>)
target_link_libraries(fuzz_driver PUBLIC rnicsim::support)
rnicsim_compile_settings(fuzz_driver)
set_target_properties(fuzz_driver PROPERTIES UNITY_BUILD OFF)

rnicsim_fuzz_target(frames rnicsim_roce_rig)
rnicsim_fuzz_target(capture rnicsim_roce_rig rnicsim::check)
rnicsim_fuzz_target(user_text rnicsim_studies)
rnicsim_fuzz_target(device rnicsim::platform)
