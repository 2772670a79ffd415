cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES CUDA)
enable_testing()

add_executable(sum ../sum.cu)
add_test(NAME sum COMMAND sum)
