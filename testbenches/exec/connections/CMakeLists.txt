# Included by ../CMakeLists.txt, whose functions it uses.
