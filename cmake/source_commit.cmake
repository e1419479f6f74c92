# Usage: cmake -DSOURCE=FOLDER -DOUTPUT=FILE -P source_commit.cmake
# Writes the C++ function that gives `rnicsim --version` its commit.

cmake_minimum_required(VERSION 3.25)

# `git archive` puts the commit here.
set(commit "$Format:%h$")
if(NOT commit MATCHES "^[0-9a-f]+$")
    set(commit unknown)
endif()

# Without a repository of its own, git would answer for a project that holds a copy of this one.
if(EXISTS ${SOURCE}/.git)
    set(git git -C ${SOURCE} --no-optional-locks)
    execute_process(COMMAND ${git} rev-parse --short HEAD OUTPUT_VARIABLE head OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    execute_process(COMMAND ${git} status --porcelain --untracked-files=no OUTPUT_VARIABLE changes ERROR_QUIET)
    if(NOT head STREQUAL "")
        set(commit ${head})
        if(NOT changes STREQUAL "")
            string(APPEND commit ", modified")
        endif()
    endif()
endif()

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
namespace rnicsim::cli {
const char* source_commit() { return "@commit@"; }
} // namespace rnicsim::cli
]] @ONLY)
