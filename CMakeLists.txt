cmake_minimum_required(VERSION 3.24)
project(spillway VERSION 0.1.0 LANGUAGES C)

option(SPILLWAY_WITH_POSTGRESQL "Build the PostgreSQL driver" ON)
option(SPILLWAY_WITH_MYSQL "Build the MySQL and MariaDB driver" ON)
option(SPILLWAY_WITH_NATS "Build the NATS JetStream driver" ON)
option(SPILLWAY_BUILD_TESTS "Build the cmocka unit tests" OFF)
option(SPILLWAY_BUILD_FUZZERS "Build the libFuzzer programs, which needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(URIPARSER REQUIRED IMPORTED_TARGET liburiparser)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(HTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" src/*.c)
file(GLOB_RECURSE sql_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/*.sql)
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" src/web/page/*.html src/web/page/*.css
     src/web/page/*.js src/web/page/*.svg)
list(REMOVE_ITEM library_sources src/main.c)
if(NOT SPILLWAY_WITH_POSTGRESQL)
    list(FILTER library_sources EXCLUDE REGEX "^src/drivers/postgresql/")
    list(FILTER sql_files EXCLUDE REGEX "^drivers/postgresql/")
endif()

if(NOT SPILLWAY_WITH_MYSQL)
    list(FILTER library_sources EXCLUDE REGEX "^src/drivers/mysql/")
    list(FILTER sql_files EXCLUDE REGEX "^drivers/mysql/")
endif()

if(NOT SPILLWAY_WITH_NATS)
    list(FILTER library_sources EXCLUDE REGEX "^src/drivers/nats/")
endif()

# src/PATH becomes PATH.inc, the initialiser of a C string.
set(generated_root "${PROJECT_BINARY_DIR}/generated")
set(embedded_files "")
file(MAKE_DIRECTORY "${generated_root}")
foreach(text_file IN LISTS sql_files page_files)
    set(embedded_file "${generated_root}/${text_file}.inc")
    add_custom_command(
        OUTPUT "${embedded_file}"
        COMMAND "${CMAKE_COMMAND}" "-DINPUT=${PROJECT_SOURCE_DIR}/src/${text_file}" "-DOUTPUT=${embedded_file}"
                -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
        DEPENDS "src/${text_file}" cmake/embed.cmake
        COMMENT "Embedding ${text_file}"
        VERBATIM)
    list(APPEND embedded_files "${embedded_file}")
endforeach()

# A row for each file of the console's page: its path in a URL, and its text.
set(page_rows "")
foreach(page_file IN LISTS page_files)
    get_filename_component(name "${page_file}" NAME)
    string(APPEND page_rows "{\"/${name}\", (const char[]){\n#include \"${page_file}.inc\"\n}},\n")
endforeach()
file(CONFIGURE OUTPUT "${generated_root}/web/page.inc" CONTENT "${page_rows}" @ONLY)
add_custom_target(embedded_sql DEPENDS ${embedded_files})

add_library(spillway_core STATIC ${library_sources})
add_dependencies(spillway_core embedded_sql)
target_include_directories(spillway_core PUBLIC src "${generated_root}")
target_compile_definitions(spillway_core PUBLIC _GNU_SOURCE SPILLWAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(spillway_core PUBLIC PkgConfig::SQLITE PkgConfig::XXHASH PkgConfig::JANSSON PkgConfig::ZSTD
                      PkgConfig::URIPARSER PkgConfig::HTTPD Threads::Threads m)
if(SPILLWAY_WITH_POSTGRESQL)
    pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)
    target_compile_definitions(spillway_core PUBLIC SPILLWAY_WITH_POSTGRESQL)
    target_link_libraries(spillway_core PUBLIC PkgConfig::LIBPQ)
endif()

if(SPILLWAY_WITH_MYSQL)
    pkg_check_modules(MARIADB REQUIRED IMPORTED_TARGET libmariadb zlib)
    target_compile_definitions(spillway_core PUBLIC SPILLWAY_WITH_MYSQL)
    target_link_libraries(spillway_core PUBLIC PkgConfig::MARIADB)
endif()

if(SPILLWAY_WITH_NATS)
    pkg_check_modules(NATS REQUIRED IMPORTED_TARGET libnats)
    target_compile_definitions(spillway_core PUBLIC SPILLWAY_WITH_NATS)
    target_link_libraries(spillway_core PUBLIC PkgConfig::NATS)
endif()

add_executable(spillway src/main.c)
target_link_libraries(spillway PRIVATE spillway_core)
include(cmake/install.cmake)

add_executable(sqlite_loop EXCLUDE_FROM_ALL bench/sqlite_loop.c)
target_link_libraries(sqlite_loop PRIVATE PkgConfig::SQLITE)

if(SPILLWAY_BUILD_TESTS)
    enable_testing()
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
    foreach(unit_test IN LISTS unit_tests)
        get_filename_component(name "${unit_test}" NAME_WE)
        add_executable(${name} "${unit_test}")
        target_include_directories(${name} PRIVATE tests/unit)
        target_link_libraries(${name} PRIVATE spillway_core PkgConfig::CMOCKA)
        set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/unit")
        add_test(NAME ${name} COMMAND ${name})
    endforeach()
endif()

if(SPILLWAY_BUILD_FUZZERS)
    foreach(name IN ITEMS binlog pgoutput message feed asnclp)
        add_executable(fuzz_${name} tests/fuzz/${name}.c)
        target_link_libraries(fuzz_${name} PRIVATE spillway_core)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    endforeach()
endif()
