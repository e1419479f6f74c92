# Tests of the program as a user runs it. Each derived class of a *_test.py file is one CTest test.
# Debian's own interpreter is the one that sees Debian's Python packages.
find_program(RNICSIM_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB files CONFIGURE_DEPENDS *_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file IN LISTS files)
    cmake_path(GET file STEM module)
    file(STRINGS ${file} classes REGEX "^class [A-Za-z0-9]+\\(")
    list(TRANSFORM classes REPLACE "^class ([A-Za-z0-9]+).*" "\\1")
    foreach(class IN LISTS classes)
        add_test(NAME cli.${class} COMMAND ${RNICSIM_PYTHON} -B -m unittest -v ${module}.${class}
                 WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        set_tests_properties(cli.${class} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
                             SKIP_REGULAR_EXPRESSION "OK \\(skipped=" ENVIRONMENT
                             "RNICSIM=$<TARGET_FILE:rnicsim>;RNICSIM_BUILD=${PROJECT_BINARY_DIR}")
        if(class MATCHES "^Full")
            set_tests_properties(cli.${class} PROPERTIES LABELS full TIMEOUT 3600)
        endif()
    endforeach()
endforeach()
