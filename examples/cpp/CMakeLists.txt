cmake_minimum_required(VERSION 3.18)
project(detect CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(OpenCV REQUIRED COMPONENTS core imgcodecs)
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME onnxruntime REQUIRED)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_include_directories(detect SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(detect PRIVATE ${OpenCV_LIBS} ${ONNXRUNTIME})
# The program looks for the model beside itself. With some generators, that is in a folder such as Release.
set_property(TARGET detect PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/model.onnx)
add_custom_command(TARGET detect POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/model.onnx $<TARGET_FILE_DIR:detect>)
