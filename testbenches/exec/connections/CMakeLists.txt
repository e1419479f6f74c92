# Included by ../CMakeLists.txt, whose functions it uses.
rnicsim_testbench(connections USES rnicsim::exec rnicsim_bench_main)

set(script ../connections_test.py)
foreach(name IN ITEMS ConnectionWire ConnectionFaults ConnectionPeer)
    rnicsim_exec_test(${name})
endforeach()
rnicsim_exec_test(ConnectionsFull LABELS full TIMEOUT 3600)
