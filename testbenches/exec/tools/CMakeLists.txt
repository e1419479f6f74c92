# Tests of what programs see through sysfs and netlink, and of the limits that they meet.
rnicsim_exec_program(tools_inside . ${RNICSIM_RDMACM} GTest::gtest_main GTest::gmock)

set(script ../tools_test.py)
foreach(name IN ITEMS Tools Counters Resources Limits)
    rnicsim_exec_test(${name})
endforeach()
