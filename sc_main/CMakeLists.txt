# Nothing here runs for each packet, and optimising it fully would double its build time.
foreach(folder IN ITEMS scenario system workloads observe run platform studies cli)
    add_subdirectory(${folder})
endforeach()
